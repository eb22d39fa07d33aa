//! AWS's binary event streams.

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Frame, Take};
use crate::util::json;

/// Gives each event as `{type: payload}`, or as the chunk of a model's own API that it wraps. `None` if damaged.
pub(super) fn split(decoder: &mut MessageFrameDecoder, bytes: &mut &[u8], take: Take<'_>) -> Option<()> {
    while let DecodedFrame::Complete(message) = decoder.decode_frame(&mut *bytes).ok()? {
        let header = |name: &str| {
            let header = message.headers().iter().find(|header| header.name().as_str() == name)?;
            Some(header.value().as_string().ok()?.as_str())
        };
        let payload = String::from_utf8_lossy(message.payload());
        let data = match header(":event-type") {
            Some("chunk") => {
                let inner = BASE64_STANDARD.decode(json::parse(&payload)?.at("bytes").str()?).ok()?;
                String::from_utf8_lossy(&inner).into_owned()
            }
            Some(name) => format!("{{{}:{payload}}}", json::string(name).compact()),
            None => {
                let thrown = json::parse(&payload).unwrap_or_default();
                let said = thrown.first(&["message", "Message"]).str().or(header(":error-message"));
                let class = header(":exception-type").or(header(":error-code"));
                let error = [("type", class.unwrap_or("error")), ("message", said.unwrap_or(&payload))];
                json::object([("error", json::object(error.map(|(key, text)| (key, json::string(text)))))]).compact()
            }
        };
        take(Frame::Data(&data));
    }
    Some(())
}
