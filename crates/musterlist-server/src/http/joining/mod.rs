//! The routes by which players get into a game, and by which its server checks them.

mod admission;
mod players;
mod reservations;

use utoipa_axum::routes;

use super::routes::{Readers, Routes};
pub(super) use reservations::quick_join;

pub(super) fn add_routes(table: &mut Routes) {
    table.api("player-token", Readers::AnyOrigin, routes!(players::issue_token));
    table.api("reserve", Readers::AnyOrigin, routes!(reservations::reserve));
    table.api("quick-join", Readers::AnyOrigin, routes!(reservations::quick_join));
    table.api(
        "reservation",
        Readers::AnyOrigin,
        routes!(reservations::show, reservations::release),
    );
    table.api("verify", Readers::OurPages, routes!(admission::verify));
}
