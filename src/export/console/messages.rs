//! A call's messages as lines of text, from the attributes of either convention.

use std::collections::BTreeMap;

use crate::util::json::{self, Json};

/// A message.
#[derive(Default, Hash)]
pub(super) struct Said {
    pub(super) role: String,
    /// Its texts, and its tool calls as `name(arguments)`.
    pub(super) lines: Vec<String>,
}

#[derive(Default)]
pub(super) struct Messages {
    pub(super) all: BTreeMap<usize, Said>,
    /// Reasoning, which a history seldom repeats.
    pub(super) reasoning: Vec<String>,
    is_reasoning: bool,
}

impl Messages {
    /// `key` is what follows the list's name.
    pub(super) fn take(&mut self, key: &str, value: String) {
        let Some((index, leaf)) = key.split_once(".message.").and_then(|(at, leaf)| Some((at.parse().ok()?, leaf)))
        else {
            return;
        };
        let said = self.all.entry(index).or_default();
        let (is_call, last) = (!leaf.starts_with("contents."), leaf.rsplit('.').next().unwrap_or_default());
        match last {
            "role" => said.role = value,
            "type" if !is_call => {
                self.is_reasoning = value == "reasoning";
                said.lines
                    .extend((!["text", "reasoning", "tool_use"].contains(&&*value)).then(|| format!("[{value}]")));
            }
            "text" if self.is_reasoning => self.reasoning.push(value),
            "text" | "content" => said.lines.push(value),
            "name" | "function_call_name" if is_call && leaf != "name" => said.lines.push(format!("{value}()")),
            "arguments" | "function_call_arguments_json" if is_call => said
                .lines
                .last_mut()
                .filter(|call| call.ends_with(')'))
                .into_iter()
                .for_each(|call| call.insert_str(call.len() - 1, &value)),
            _ => {}
        }
    }

    /// Takes a list in the GenAI conventions.
    pub(super) fn take_parts(&mut self, list: &str) {
        let json = json::parse(list).unwrap_or_default();
        for (index, message) in json.items().iter().enumerate() {
            let text = |json: &Json<'_>| json.text().unwrap_or_default().into_owned();
            let lines = message.at("parts").items().iter().filter_map(|part| match part.tag() {
                "text" | "tool_call_response" => Some(text(part.first(&["content", "response"]))),
                "tool_call" => Some(format!("{}({})", text(part.at("name")), text(part.at("arguments")))),
                "reasoning" => {
                    self.reasoning.push(text(part.at("content")));
                    None
                }
                _ => Some(format!("[{}]", text(part.first(&["modality", "type"])))),
            });
            self.all.insert(index, Said { role: text(message.at("role")), lines: lines.collect() });
        }
    }

    pub(super) fn last_said(&self) -> Option<String> {
        self.all.values().rev().find(|said| !said.lines.is_empty()).map(|said| said.lines.join(" "))
    }
}
