// Tickets on the LAN and, given a service, a party from its leader's code to its seats on the host.
//     joining [URL TOKEN APP]

#include <arpa/inet.h>

#include "check.h"

static musterlist_host *host;
static musterlist_config config = {sizeof config, .game = "joining", .protocol_version = 7,
                                   .secret = "a secret of the test", .options = MUSTERLIST_OPTION_ADMISSION};
static musterlist_description me = {sizeof me, .name = "Den", .port = 7730, .max_players = 3};

static const musterlist_joined *finish(musterlist_join *join) {
    const musterlist_joined *joined = NULL;
    while (!joined && !musterlist_join_poll(join, 10, &joined)) {
        OK(musterlist_host_poll(host, 0));
    }
    return joined;
}

// Why `ticket` is turned away, whether at once or later. `ip` may be NULL.
static musterlist_reason show(const char *ticket, const char *ip, uint64_t *id) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {ip ? inet_addr(ip) : 0}};
    const struct sockaddr *peer = ip ? (const struct sockaddr *)&address : NULL;
    if (musterlist_host_admit(host, (const uint8_t *)ticket, strlen(ticket), peer, sizeof address, id)) {
        return musterlist_last_reason();
    }
    const musterlist_admission *admission;
    while (!(admission = musterlist_host_next_admission(host))) OK(musterlist_host_poll(host, 10));
    CHECK(admission->id == *id && is(admission->ticket, ticket) && strstr(ticket, admission->player_id));
    return admission->reason;
}

static void on_the_lan(void) {
    char ticket[MUSTERLIST_TICKET_SIZE];
    uint64_t first, id;
    OK(musterlist_host_start(&config, &me, &host));
    FAILS(musterlist_host_admit(host, (const uint8_t *)"{}", 2, NULL, 0, &id), DENIED, "required");
    CHECK(musterlist_last_reason() == MUSTERLIST_REASON_BAD_TICKET && id == 0);
    FAILS(musterlist_host_admit(host, NULL, 2, NULL, 0, &id), NULL, "ticket");
    FAILS(musterlist_lan_ticket(7, "", NULL, ticket), INVALID, "playerId");

    OK(musterlist_lan_ticket(8, NULL, NULL, ticket));
    CHECK(show(ticket, "127.0.0.1", &id) == MUSTERLIST_REASON_WRONG_PROTOCOL);
    OK(musterlist_lan_ticket(7, NULL, "Ann", ticket));
    CHECK(show(ticket, "192.0.2.1", &id) == MUSTERLIST_REASON_NOT_ON_LAN);
    CHECK(show(ticket, NULL, &id) == MUSTERLIST_REASON_NOT_ON_LAN);
    CHECK(show(ticket, "127.0.0.1", &first) == MUSTERLIST_REASON_NONE);
    CHECK(show(ticket, "127.0.0.1", &id) == MUSTERLIST_REASON_ALREADY_CONNECTED);
    OK(musterlist_host_leave(host, first));
    CHECK(show(ticket, "127.0.0.1", &id) == MUSTERLIST_REASON_NONE);
    OK(musterlist_host_stop(host, 30000));
}

static musterlist_join *lead(const char *typed) {
    musterlist_join_request request = {.size = sizeof request, .code = typed, .seats = 2};
    musterlist_join *join;
    if (musterlist_join_start(&config, &request, &join)) return NULL;
    return join;
}

static musterlist_join *start(musterlist_join_request request) {
    musterlist_join *join;
    request.size = sizeof request;
    OK(musterlist_join_start(&config, &request, &join));
    return join;
}

static void expect_failure(musterlist_join *join, musterlist_reason reason) {
    CHECK(!finish(join) && musterlist_last_reason() == reason);
    OK(musterlist_join_stop(join, 30000));
}

static void through_the_service(void) {
    me.options = MUSTERLIST_SERVER_OPTION_UNLISTED;
    config.game = NULL;
    OK(musterlist_host_start(&config, &me, &host));
    for (int frames = 0; musterlist_host_listing(host)->state != MUSTERLIST_STATE_LISTED; frames++) {
        CHECK(frames < 6000);
        OK(musterlist_host_poll(host, 10));
    }
    char code[16];
    snprintf(code, sizeof code, "%s", musterlist_host_listing(host)->join_code);
    CHECK(!lead("K7QM") && SAYS("eight characters") && !lead(NULL) && SAYS("exactly one"));
    expect_failure(lead("0000-0000"), MUSTERLIST_REASON_NOT_FOUND);
    expect_failure(start((musterlist_join_request){.quick = ""}), MUSTERLIST_REASON_NO_SEATS);

    // Two of the three seats are held until the first party gives them back.
    musterlist_join *leader = lead(code);
    CHECK(finish(leader));
    FAILS(musterlist_join_try_another(leader), INVALID, "quick-join");
    expect_failure(lead(code), MUSTERLIST_REASON_NO_SEATS);
    OK(musterlist_join_cancel(leader, 30000));
    const musterlist_joined *led = finish(leader = lead(code));
    CHECK(led && is(led->server->name, "Den") && is(led->addresses[0].ip, "127.0.0.1"));
    CHECK(led->addresses[0].port == 7730 && !led->addresses[1].ip);

    uint64_t id;
    const char *const members[] = {"bob", "eve"};
    for (int i = 0; i < 2; i++) {
        musterlist_join *member = start((musterlist_join_request){.invitation = led->invitation, .player_id = members[i]});
        const musterlist_joined *joined = finish(member);
        CHECK(joined && !joined->invitation);
        CHECK(show(joined->ticket, NULL, &id) == (i ? MUSTERLIST_REASON_NO_RESERVATION : MUSTERLIST_REASON_NONE));
        OK(musterlist_join_stop(member, 0));
    }
    CHECK(show(led->ticket, "192.0.2.1", &id) == MUSTERLIST_REASON_NONE);
    OK(musterlist_join_stop(leader, 30000));

    musterlist_join *look = start((musterlist_join_request){.code = code, .options = MUSTERLIST_JOIN_OPTION_NO_RESERVATION});
    const musterlist_joined *found = finish(look);
    CHECK(found && !found->ticket && found->addresses[0].port == 7730);
    OK(musterlist_join_stop(look, 30000));
    OK(musterlist_host_stop(host, 30000));
}

int main(int argc, char **argv) {
    if (argc == 4) {
        config.url = argv[1];
        config.token = argv[2];
        config.app = argv[3];
        through_the_service();
        return 0;
    }
    on_the_lan();
#ifdef LAN_ONLY
    CHECK(!lead("K7QM-2XWD") && SAYS("LAN-only"));
#else
    CHECK(!lead("K7QM-2XWD") && SAYS("config.url"));
#endif
    return 0;
}
