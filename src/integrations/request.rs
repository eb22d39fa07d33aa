//! Tells a call to a model from any other request, without reading much of it.

use jiter::Jiter;
use memchr::memmem;
use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::providers::route::Route;
use crate::schema::Kind;

/// How much of a body is read as JSON. The rest is only searched, which is ten times as fast.
const READ: usize = 1024;

pub(super) struct Request<'r> {
    /// With any query and credentials.
    pub(super) url: &'r str,
    pub(super) body: &'r [u8],
}

/// Whether a request is worth a closer look.
#[inline]
pub(super) fn may_be_call(is_post: bool, path: &str) -> bool {
    is_post && Route::to(path).next().is_some()
}

impl Request<'_> {
    fn path(&self) -> &str {
        self.url.split(['?', '#']).next().unwrap_or_default()
    }

    /// The kind of call by its path alone, for a request that failed before its body could show.
    #[cfg(feature = "reqwest")]
    pub(super) fn likely_kind(&self) -> Option<Kind> {
        let path = self.path().trim_end_matches('/');
        // Other APIs have `/messages` and `/invoke` too, but seldom right after these, or with a model's name.
        let (base, _) = path.rsplit_once('/')?;
        let is_sure = ["/v1", "/v2", "/api"].iter().any(|end| base.ends_with(end))
            || path.ends_with("/chat/completions")
            || crate::providers::route::model(path).is_some();
        Route::to(path).next().filter(|_| is_sure).map(|route| route.kind)
    }

    /// The kind of call, if path and body both fit an API.
    pub(super) fn kind(&self) -> Option<Kind> {
        let routes: SmallVec<[_; 4]> = Route::to(self.path()).collect();
        let fitting =
            |has: &dyn Fn(&str) -> bool| routes.iter().find(|route| route.fits_keys(has)).map(|route| route.kind);

        let body = self.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(self.body).trim_ascii_start();
        let (mut reader, mut keys) = (Jiter::new(&body[..body.len().min(READ)]), SmallVec::<[SmolStr; 8]>::new());
        let (mut next, mut reached) = (Ok(Some(SmolStr::from(reader.next_object().ok()??))), 0);
        while let Ok(Some(key)) = next {
            keys.push(key);
            if let Some(kind) = fitting(&|key| keys.iter().any(|known| known == key)) {
                return Some(kind);
            }
            reached = reader.current_index();
            next = reader.next_skip().and_then(|()| Ok(reader.next_key()?.map(SmolStr::from)));
        }
        let unread = Some(&body[reached..]).filter(|_| next.is_err() && body.len() > READ)?;
        fitting(&|key| keys.iter().any(|known| known == key) || has_key(unread, key))
    }
}

/// A key that is left mostly comes after the long list of messages, so the end is searched first.
fn has_key(json: &[u8], key: &str) -> bool {
    let mut places = [&json[json.len().saturating_sub(READ)..], json].into_iter();
    places.any(|json| {
        memmem::find_iter(json, key).any(|at| json[..at].ends_with(b"\"") && json[at + key.len()..].starts_with(b"\""))
    })
}
