//! Who joins: the id in a ticket, and the token that asks for seats.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
#[cfg(feature = "list")]
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use musterlist_api::joining::JoinTicket;

use crate::Error;

/// The service lets a player have this many holds, so no more are worth remembering.
#[cfg(feature = "list")]
const MOST_HOLDS: usize = 2;

static OF_PROCESS: LazyLock<Player> = LazyLock::new(Player::another);

/// One player. Clones are the same player, and share their anonymous token.
///
/// The default is the process's own anonymous player, who stays the same from join to join.
#[derive(Clone)]
pub struct Player {
    id: String,
    display_name: Option<String>,
    #[cfg(feature = "list")]
    signed_token: Option<String>,
    /// A token for each app that has been joined.
    #[cfg(feature = "list")]
    anonymous_tokens: Arc<Mutex<Vec<(String, String)>>>,
    /// The ids of the last holds, oldest first, each with its audience.
    #[cfg(feature = "list")]
    holds: Arc<Mutex<Vec<(String, String)>>>,
}

impl Default for Player {
    fn default() -> Self {
        OF_PROCESS.clone()
    }
}

impl Player {
    /// An anonymous player other than the process's own, as for a split screen or a bot.
    pub fn another() -> Self {
        Self {
            id: format!("local:{:016x}", RandomState::new().hash_one(0_u8)),
            display_name: None,
            #[cfg(feature = "list")]
            signed_token: None,
            #[cfg(feature = "list")]
            anonymous_tokens: Arc::default(),
            #[cfg(feature = "list")]
            holds: Arc::default(),
        }
    }

    /// Asks for seats with a token from the studio's login service, which the library never renews.
    #[cfg(feature = "list")]
    #[must_use]
    pub fn signed(self, token: &str) -> Self {
        Self { signed_token: Some(token.to_owned()), ..self }
    }

    /// Sets the id in the tickets for the LAN and for invitations, which is otherwise random. A
    /// player who reserves has the id of their token, unless the party's `player_ids` name this one.
    #[must_use]
    pub fn with_id(self, id: &str) -> Self {
        Self { id: id.to_owned(), ..self }
    }

    /// Puts a name of up to 32 characters in the player's tickets.
    #[must_use]
    pub fn named(self, display_name: &str) -> Self {
        Self { display_name: Some(display_name.to_owned()), ..self }
    }

    /// The ticket for a server that was heard on the LAN. It needs no service and holds no seat.
    pub fn lan_ticket(&self, protocol_version: i32) -> Result<String, Error> {
        Ok(self.ticket(protocol_version).to_json()?)
    }

    pub(crate) fn ticket(&self, protocol_version: i32) -> JoinTicket {
        let mut ticket = JoinTicket::new(protocol_version, self.id.clone(), None);
        ticket.display_name = self.display_name.clone();
        ticket
    }
}

/// An `audience` names one app of one service.
#[cfg(feature = "list")]
impl Player {
    pub(crate) fn is_anonymous(&self) -> bool {
        self.signed_token.is_none()
    }

    pub(crate) fn token(&self, audience: &str) -> Option<String> {
        let tokens = self.anonymous_tokens();
        let anonymous = tokens.iter().find(|(known, _)| known == audience).map(|(_, token)| token);
        self.signed_token.as_ref().or(anonymous).cloned()
    }

    /// Gives the token to use. If another join has got one meanwhile, that one stays, or the two
    /// joins would be two players.
    pub(crate) fn keep_token(
        &self,
        audience: &str,
        fresh: String,
        refused: Option<&str>,
    ) -> String {
        let mut tokens = self.anonymous_tokens();
        tokens.retain(|(known, token)| known != audience || Some(token.as_str()) != refused);
        if let Some((_, token)) = tokens.iter().find(|(known, _)| known == audience) {
            return token.clone();
        }
        tokens.push((audience.to_owned(), fresh.clone()));
        fresh
    }

    /// The holds that may still be live, oldest first.
    pub(crate) fn earlier_holds(&self, audience: &str) -> Vec<String> {
        let holds = self.holds();
        holds.iter().filter(|(known, _)| known == audience).map(|(_, id)| id.clone()).collect()
    }

    pub(crate) fn remember_hold(&self, audience: String, id: &str) {
        self.forget_hold(id);
        let mut holds = self.holds();
        holds.push((audience, id.to_owned()));
        if holds.len() > MOST_HOLDS {
            holds.remove(0);
        }
    }

    pub(crate) fn forget_hold(&self, id: &str) {
        self.holds().retain(|(_, known)| known != id);
    }

    fn holds(&self) -> MutexGuard<'_, Vec<(String, String)>> {
        self.holds.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn anonymous_tokens(&self) -> MutexGuard<'_, Vec<(String, String)>> {
        self.anonymous_tokens.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Player {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Player").field("id", &self.id).finish_non_exhaustive()
    }
}

#[cfg(all(test, feature = "list"))]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_replaced_only_once_it_has_been_refused() {
        let player = Player::another();
        assert_eq!(player.clone().keep_token("a", "first".into(), None), "first");
        assert_eq!(player.keep_token("a", "second".into(), None), "first");
        assert_eq!(player.keep_token("a", "third".into(), Some("first")), "third");
        assert_eq!(player.keep_token("a", "fourth".into(), Some("first")), "third");
        assert_eq!((player.token("b"), Player::another().token("a")), (None, None));
        assert_eq!(player.signed("studio").token("a").unwrap(), "studio");
    }

    #[test]
    fn the_process_is_one_player() {
        assert_eq!(Player::default().lan_ticket(1), Player::default().lan_ticket(1));
        assert_ne!(Player::default().lan_ticket(1), Player::another().lan_ticket(1));
        assert!(Player::default().named(&"x".repeat(33)).lan_ticket(1).is_err());
    }
}
