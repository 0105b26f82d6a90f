// Hosts a server until Ctrl-C: on the LAN and, given a service, on its list too.
//     host [URL TOKEN]

#include <signal.h>
#include <stdio.h>

#include <musterlist.h>

static volatile sig_atomic_t running = 1;

static void stop(int number) {
    (void)number;
    running = 0;
}

static int fail(void) {
    fprintf(stderr, "%s\n", musterlist_last_error());
    return 1;
}

int main(int argc, char **argv) {
    const char *url = argc > 1 ? argv[1] : NULL, *token = argc > 2 ? argv[2] : NULL;
    const uint32_t wait_ms = 16; // Stands in for a frame. A game that draws passes 0.
    const uint32_t players = 3;
    signal(SIGINT, stop);
    signal(SIGTERM, stop);

    musterlist_config config = {.size = sizeof config, .game = "my-game", .url = url, .token = token};
    musterlist_description me = {.size = sizeof me, .name = "Attic", .port = 7777, .max_players = 8};
    musterlist_host *host;
    if (musterlist_host_start(&config, &me, &host)) return fail();
    while (running) {
        me.players = players;
        if (musterlist_host_update(host, &me) || musterlist_host_poll(host, wait_ms)) fail();
        for (const char *line; (line = musterlist_host_next_log(host));) fprintf(stderr, "%s\n", line);
    }
    return musterlist_host_stop(host, 5000) ? fail() : 0;
}
