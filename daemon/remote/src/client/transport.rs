//! The HTTP layer under every call: it adds the credentials, and reads a proxy's own errors.

use std::task::{Context, Poll};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use tonic::body::Body;
use tonic::codegen::http::{HeaderValue, Request, Response, StatusCode, header};
use tonic::codegen::{BoxFuture, Service};
use tonic::transport::Channel;
use tonic::{Code, Status};

use crate::Error;

/// What a generated gRPC client sends its requests through.
#[derive(Clone)]
pub struct Transport {
    pub(super) channel: Channel,
    pub(super) authorization: Option<HeaderValue>,
}

/// The `authorization` header for a bearer token, or for `Basic USER:PASSWORD`.
pub(super) fn authorization(token: &str) -> Result<HeaderValue, Error> {
    let invalid = || Error("the remote's token has a control character; check it".into());
    let text = match token.split_once(' ') {
        _ if token.contains(char::is_control) => return Err(invalid()),
        Some((scheme, credentials)) if scheme.eq_ignore_ascii_case("basic") => {
            let credentials = credentials.trim_start();
            // Base64 has no colon, so credentials without one are encoded already.
            match credentials.contains(':') {
                true => format!("Basic {}", BASE64.encode(credentials)),
                false => format!("Basic {credentials}"),
            }
        }
        _ => format!("Bearer {token}"),
    };
    let mut value = HeaderValue::try_from(text).map_err(|_| invalid())?;
    value.set_sensitive(true);
    Ok(value)
}

impl Service<Request<Body>> for Transport {
    type Response = Response<Body>;
    type Error = tonic::transport::Error;
    type Future = BoxFuture<Self::Response, Self::Error>;

    fn poll_ready(&mut self, context: &mut Context) -> Poll<Result<(), Self::Error>> {
        self.channel.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        if let Some(value) = &self.authorization {
            request.headers_mut().insert(header::AUTHORIZATION, value.clone());
        }
        let response = self.channel.call(request);
        Box::pin(async move {
            let response = response.await?;
            let is_grpc =
                response.status().is_success() || response.headers().contains_key("grpc-status");
            Ok(if is_grpc { response } else { proxy_error(response.status()).into_http() })
        })
    }
}

/// The status that an HTTP error stands for. tonic would try to decode the error page as a message.
fn proxy_error(status: StatusCode) -> Status {
    let code = match status.as_u16() {
        401 => Code::Unauthenticated,
        403 => Code::PermissionDenied,
        404 => Code::Unimplemented,
        413 => Code::ResourceExhausted,
        408 | 429 | 502..=504 => Code::Unavailable,
        _ => Code::Unknown,
    };
    Status::new(code, format!("HTTP {status}"))
}
