// Announces or browses on the LAN with the game's own socket and event loop, until Ctrl-C. POSIX,
// and IPv4 only.
//     own_loop announce | browse

#define _POSIX_C_SOURCE 200809L

#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include <musterlist.h>

static volatile sig_atomic_t running = 1;

static void stop(int number) {
    (void)number;
    running = 0;
}

static uint64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static int open_socket(uint16_t port) {
    const int fd = socket(AF_INET, SOCK_DGRAM, 0), on = 1;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_BROADCAST, &on, sizeof on);
    return bind(fd, (struct sockaddr *)&address, sizeof address) ? -1 : fd;
}

static void show(musterlist_lan *lan) {
    const musterlist_lan_server *server;
    for (size_t i = 0; (server = musterlist_lan_heard(lan, i)); i++)
        printf("%s at %s port %u\n", server->beacon->name, server->ips[0], server->beacon->port);
    fflush(stdout);
}

// Waits for one datagram, until the deadline and for a second at most.
static void receive(musterlist_lan *lan, int fd, uint64_t deadline_ms) {
    const uint64_t now = now_ms(), idle = deadline_ms > now ? deadline_ms - now : 0;
    struct pollfd waiting = {.fd = fd, .events = POLLIN};
    if (poll(&waiting, 1, idle < 1000 ? (int)idle : 1000) <= 0) return;

    uint8_t datagram[MUSTERLIST_MAX_PACKET + 1];
    struct sockaddr_storage storage;
    struct sockaddr *from = (struct sockaddr *)&storage;
    socklen_t from_length = sizeof storage;
    ssize_t length = recvfrom(fd, datagram, sizeof datagram, 0, from, &from_length);
    if (length > 0) musterlist_lan_receive(lan, now_ms(), datagram, (size_t)length, from, from_length);
}

static void run(musterlist_lan *lan, int fd) {
    musterlist_lan_set_interfaces(lan, now_ms(), NULL);
    uint64_t deadline_ms;
    for (bool changed; running && !musterlist_lan_tick(lan, now_ms(), &deadline_ms, &changed);) {
        for (const musterlist_transmit *out; (out = musterlist_lan_next_transmit(lan));)
            if (out->to->sa_family == AF_INET)
                sendto(fd, out->datagram, out->length, 0, out->to, out->to_length);
        if (changed) show(lan);
        receive(lan, fd, deadline_ms);
    }
}

int main(int argc, char **argv) {
    if (argc != 2) return fputs("usage: own_loop announce | browse\n", stderr), 2;
    const bool announces = strcmp(argv[1], "announce") == 0;
    const uint64_t seed = (uint64_t)getpid() << 32 ^ now_ms(); // A game has better randomness.
    const int fd = open_socket(announces ? 9901 : 0);
    if (fd < 0) return perror("bind"), 1;
    signal(SIGINT, stop);
    signal(SIGTERM, stop);

    musterlist_config config = {.size = sizeof config, .game = "my-game"};
    musterlist_beacon beacon = {.size = sizeof beacon, .name = "Shed", .port = 7900, .capacity = 2};
    musterlist_lan *lan;
    if (announces ? musterlist_lan_announce(&config, &beacon, seed, &lan)
                  : musterlist_lan_browse(&config, &lan))
        return fprintf(stderr, "%s\n", musterlist_last_error()), 1;
    run(lan, fd);
    musterlist_lan_free(lan);
    return close(fd);
}
