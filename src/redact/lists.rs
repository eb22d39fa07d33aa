//! What OpenInference's switches do to a span's lists: leave them out, or leave the placeholder in them.

use super::{Hide, Privacy};
use crate::model::{Content, Detail, Message, Payload, Scalar};
use crate::schema::Kind;
use crate::util::text::{REDACTED, Text};

fn blank(text: &mut Option<Text<'_>>) {
    text.iter_mut().for_each(|text| *text = REDACTED.into());
}

pub(super) fn hide(privacy: Privacy, kind: Kind, content: &mut Content<'_>) {
    if !privacy.hides_anything() {
        return;
    }
    let on = |hide| privacy.on(hide);
    for (hide, side) in [(Hide::Inputs, &mut content.input), (Hide::Outputs, &mut content.output)] {
        side.iter_mut().filter(|_| on(hide)).for_each(|payload| *payload = Payload::HIDDEN);
    }
    match &mut content.detail {
        Detail::Call(call) => {
            messages(&mut call.input_messages, on(Hide::InputMessages), on(Hide::InputText));
            messages(&mut call.output_messages, on(Hide::OutputMessages), on(Hide::OutputText));
            let parts = call.input_messages.iter_mut().flat_map(|message| &mut message.parts);
            parts.filter(|part| on(Hide::InputImages) && part.tag != "audio").for_each(|part| part.url = None);
            call.tools.retain(|_| !on(Hide::LlmTools));
            call.images.retain(|_| !on(Hide::Outputs));
            call.parameters.take_if(|_| on(Hide::LlmInvocationParameters));
        }
        Detail::Documents { results, .. } if kind == Kind::Retriever => {
            for document in results.iter_mut().filter(|_| on(Hide::RetrievalDocuments)) {
                [&mut document.content, &mut document.metadata].into_iter().for_each(blank);
            }
        }
        Detail::Documents { candidates, results, .. } => {
            candidates.retain(|_| !on(Hide::Inputs));
            results.retain(|_| !on(Hide::Outputs));
        }
        Detail::Embeddings(embeddings) => {
            embeddings.iter_mut().filter(|_| on(Hide::EmbeddingsText)).for_each(|of| blank(&mut of.text));
            let vectors = embeddings.iter_mut().filter(|_| on(Hide::EmbeddingsVectors)).flat_map(|of| &mut of.vector);
            vectors.for_each(|vector| *vector = Scalar::Text(REDACTED.into()));
        }
        Detail::None | Detail::Iterations(_) | Detail::Tool { .. } => {}
    }
}

fn messages(messages: &mut Vec<Message<'_>>, hides_all: bool, hides_text: bool) {
    messages.retain(|_| !hides_all);
    for message in messages.iter_mut().filter(|_| hides_text) {
        message.parts.iter_mut().map(|part| &mut part.text).chain([&mut message.content]).for_each(blank);
    }
}
