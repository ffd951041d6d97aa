//! The console's files, and the cookie that stands for its key.

use bytes::Bytes;
use docket_contracts::{Code, Error};
use docket_log_format::Hash;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, Request, StatusCode};

use super::{Api, Response, response};
use crate::families::access::SESSION_SECONDS;

macro_rules! files {
    ($($name:literal),+ $(,)?) => {
        &[$((concat!("/console/", $name), include_str!(concat!("../../../console/", $name)))),+]
    };
}

const PAGE: &str = include_str!("../../../console/index.html");
const FILES: &[(&str, &str)] = files![
    "style.css",
    "icon.svg",
    "main.js",
    "api.js",
    "live.js",
    "dom.js",
    "format.js",
    "list.js",
    "timeline.js",
    "pages/approvals.js",
    "pages/runs.js",
    "pages/run.js",
    "pages/policy.js",
    "pages/memory.js",
    "pages/artifacts.js",
    "pages/work.js",
    "pages/log.js",
    "pages/chart.js"
];

const GUARDS: [(HeaderName, &str); 3] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
];

fn file(status: StatusCode, name: &str, text: &'static str) -> Response {
    let media = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    let mut response = response::whole(status, media, Bytes::from_static(text.as_bytes()));
    response.headers_mut().extend(GUARDS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

pub(super) fn file_at(path: &str) -> Option<Response> {
    match path {
        "/" => Some(file(StatusCode::OK, "", PAGE)),
        _ => {
            FILES.iter().find(|(name, _)| *name == path).map(|(name, text)| file(StatusCode::OK, name, text))
        }
    }
}

impl Api {
    /// A browser shares cookies between ports, so each store has a name of its own.
    fn cookie_name(&self) -> String {
        format!(
            "docket_{}",
            hex::encode(&Hash::of(&[self.pipeline.store().manifest().origin.as_bytes()]).0[..4])
        )
    }

    pub(super) fn sign_in<B>(&self, request: &Request<B>) -> Response {
        let (links, query) = (&self.pipeline.services.links, request.uri().query().unwrap_or_default());
        let Some(secret) = links.redeem(query, self.pipeline.store().now()) else {
            return file(StatusCode::GONE, "", PAGE);
        };
        let host = text(request.headers(), "host").and_then(|host| host.parse::<Authority>().ok());
        // Any other address has TLS, here or at a proxy.
        let is_loopback = host.is_some_and(|it| {
            ["localhost", "[::1]"].contains(&it.host())
                || it.host().parse().is_ok_and(|ip: std::net::Ipv4Addr| ip.is_loopback())
        });
        let secure = if is_loopback { "" } else { "; Secure" };
        let cookie = format!(
            "{}={secret}; Path=/; Max-Age={SESSION_SECONDS}; HttpOnly; SameSite=Strict{secure}",
            self.cookie_name()
        );
        let mut response = file(StatusCode::SEE_OTHER, "", "");
        response.headers_mut().insert(header::LOCATION, HeaderValue::from_static("/"));
        response.headers_mut().insert(header::SET_COOKIE, cookie.try_into().expect("it is printable"));
        response
    }

    /// Lets the cookie stand for a key, in a request that is the console's own.
    pub(super) fn take_cookie(&self, headers: &mut HeaderMap) -> Result<(), Error> {
        if headers.contains_key(header::AUTHORIZATION) || !headers.contains_key(header::COOKIE) {
            return Ok(());
        }
        let start = self.cookie_name() + "=";
        let mut cookies = headers
            .get_all(header::COOKIE)
            .into_iter()
            .flat_map(|value| value.as_bytes().split(|byte| *byte == b';'));
        let Some(secret) = cookies.find_map(|cookie| cookie.trim_ascii().strip_prefix(start.as_bytes()))
        else {
            return Ok(());
        };
        // The browser's own word comes first, since a proxy may have changed `Host`.
        let is_ours = match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
            (Some(site), _) => matches!(site, "same-origin" | "none"),
            (None, Some(origin)) => {
                origin.split_once("://").is_some_and(|(_, host)| Some(host) == text(headers, "host"))
            }
            (None, None) => true,
        };
        if !is_ours {
            return Err(
                Code::Forbidden.at("Origin", "the console's cookie counts only on the console's own pages")
            );
        }
        let bearer = [b"Bearer ", secret].concat().try_into().expect("it is part of a header");
        headers.insert(header::AUTHORIZATION, bearer);
        Ok(())
    }
}
