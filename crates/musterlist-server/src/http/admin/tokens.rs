//! An app's tokens.

use axum::extract::State;
use axum::http::StatusCode;
use musterlist_api::admin::{IssuedToken, NewToken, Token};

use super::input::{Admin, Input};
use crate::http::reply::Json;
use crate::http::request::Segments;
use crate::refusal::Refusal;
use crate::{clock, secret};

pub(super) fn issue() -> IssuedToken {
    IssuedToken { token: secret::random("dsc_", 40), token_id: secret::random("tok_", 12) }
}

/// An app's tokens, oldest first, without their secrets.
#[utoipa::path(
    get, path = "/admin/v1/apps/{app}/tokens", tag = "admin", security(("adminToken" = [])),
    params(("app" = String, Path)), responses((status = 200, body = Vec<Token>)),
)]
pub(super) async fn list_tokens(
    State(service): Admin,
    Segments(app): Segments<String>,
) -> Result<Json<Vec<Token>>, Refusal> {
    let live = service.store.current();
    let records = live.catalog.find_app(&app)?.tokens.values();
    let mut tokens: Vec<Token> = records.map(|record| record.token.clone()).collect();
    tokens.sort_by_key(|token| token.created_at);
    Ok(Json(tokens))
}

/// Issues a token, which is shown this once.
#[utoipa::path(
    post, path = "/admin/v1/apps/{app}/tokens", tag = "admin", security(("adminToken" = [])),
    params(("app" = String, Path)), request_body = Option<NewToken>,
    responses((status = 201, body = IssuedToken)),
)]
pub(super) async fn create_token(
    State(service): Admin,
    Segments(app): Segments<String>,
    Input(new): Input<NewToken>,
) -> Result<(StatusCode, Json<IssuedToken>), Refusal> {
    let (issued, date) = (issue(), clock::date());
    let edit = service.store.edit(move |draft| {
        draft.add_token(&app, &issued, new.clone(), date).map(|()| issued.clone())
    });
    Ok((StatusCode::CREATED, Json(edit.await?)))
}

/// Revokes a token. Its servers stay listed until they expire.
#[utoipa::path(
    delete, path = "/admin/v1/apps/{app}/tokens/{tokenId}", tag = "admin",
    security(("adminToken" = [])),
    params(("app" = String, Path), ("tokenId" = String, Path)),
    responses((status = 200, body = Token)),
)]
pub(super) async fn revoke_token(
    State(service): Admin,
    Segments((app, token_id)): Segments<(String, String)>,
) -> Result<Json<Token>, Refusal> {
    service.store.edit(move |draft| draft.revoke_token(&app, &token_id)).await.map(Json)
}
