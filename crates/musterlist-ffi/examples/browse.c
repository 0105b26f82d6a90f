// Prints the servers whenever they change, until Ctrl-C: those on the LAN and, given a service,
// those on its list too.
//     browse [URL APP]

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

static void show(const musterlist_server *server) {
    printf("%s  %u/%u  %s port %u%s%s\n", server->name, server->players, server->max_players,
           server->ip, server->port, server->beacon ? "  lan" : "", server->listed ? "  list" : "");
}

static void show_status(const musterlist_status *status) {
    if (status->stale) printf("-- %u, out of date: %s\n", (unsigned)status->count, status->stale);
    else printf("-- %u%s\n", (unsigned)status->count, status->loading ? " so far" : " in all");
    fflush(stdout);
}

int main(int argc, char **argv) {
    const char *url = argc > 1 ? argv[1] : NULL, *app = argc > 2 ? argv[2] : NULL;
    const uint32_t wait_ms = 16; // Stands in for a frame. A game that draws passes 0.
    signal(SIGINT, stop);
    signal(SIGTERM, stop);

    musterlist_config config = {.size = sizeof config, .game = "my-game", .url = url, .app = app};
    musterlist_browser *browser;
    if (musterlist_browser_open(&config, &browser)) return fail();
    for (bool changed; running && !musterlist_browser_poll(browser, wait_ms, &changed);) {
        if (!changed) continue;
        const musterlist_server *server;
        for (size_t i = 0; (server = musterlist_browser_server(browser, i)); i++) show(server);
        show_status(musterlist_browser_status(browser));
    }
    musterlist_browser_free(browser);
    return 0;
}
