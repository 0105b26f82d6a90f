// Hosts a server that answers the service's probe on the game's own socket, so that a player has
// only one port to forward. POSIX.
//     one_port URL TOKEN

#define _POSIX_C_SOURCE 200809L

#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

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

static void receive(musterlist_host *host, int fd) {
    uint8_t datagram[1500];
    struct sockaddr_storage storage;
    struct sockaddr *from = (struct sockaddr *)&storage;
    socklen_t from_length = sizeof storage;
    ssize_t length = recvfrom(fd, datagram, sizeof datagram, 0, from, &from_length);
    if (length < 0) return;

    musterlist_echo echo;
    if (musterlist_host_echo(host, datagram, (size_t)length, from, from_length, &echo)) return;
    if (echo == MUSTERLIST_ECHO_SEND_BACK) sendto(fd, datagram, (size_t)length, 0, from, from_length);
    if (echo == MUSTERLIST_ECHO_NOT_A_PROBE) fprintf(stderr, "%zd bytes for the game\n", length);
}

int main(int argc, char **argv) {
    if (argc != 3) return fputs("usage: one_port URL TOKEN\n", stderr), 2;
    signal(SIGINT, stop);
    signal(SIGTERM, stop);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(7800)};
    struct pollfd game = {.fd = socket(AF_INET, SOCK_DGRAM, 0), .events = POLLIN};
    if (bind(game.fd, (struct sockaddr *)&address, sizeof address)) return perror("bind"), 1;

    musterlist_config config = {.size = sizeof config, .url = argv[1], .token = argv[2], .bind = "0.0.0.0",
                                .options = MUSTERLIST_OPTION_GAME_ECHOES};
    const char *meta[] = {"map", "coastline", "mode", "co-op", NULL};
    musterlist_description me = {.size = sizeof me, .name = "Cellar", .port = 7800, .max_players = 4,
                                 .version = "1.4.2", .meta = meta, .meta_json = "{\"wave\":7}"};
    musterlist_host *host;
    if (musterlist_host_start(&config, &me, &host)) return fail();
    while (running && !musterlist_host_poll(host, 0)) {
        if (poll(&game, 1, 16) > 0) receive(host, game.fd);
        for (const char *line; (line = musterlist_host_next_log(host));) fprintf(stderr, "%s\n", line);
    }
    close(game.fd);
    return musterlist_host_stop(host, 5000) ? fail() : 0;
}
