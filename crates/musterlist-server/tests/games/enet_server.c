/* A game on libenet with one slot. Prints its port, each event, and each change of slots taken.
 * With any argument it compresses. It ends when its standard input closes. */
#include <enet/enet.h>
#include <poll.h>
#include <stdio.h>

static size_t slots_taken(const ENetHost *host) {
    size_t taken = 0;
    for (size_t slot = 0; slot < host->peerCount; slot++) {
        taken += host->peers[slot].state != ENET_PEER_STATE_DISCONNECTED;
    }
    return taken;
}

int main(int argc, char **argv) {
    (void)argv;
    ENetAddress address = {.port = 0};
    if (enet_initialize() != 0 || enet_address_set_host_ip(&address, "127.0.0.1") != 0) {
        return 1;
    }
    ENetHost *host = enet_host_create(&address, 1, 2, 0, 0);
    if (host == NULL || (argc > 1 && enet_host_compress_with_range_coder(host) != 0)) {
        return 1;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("port %u\n", host->address.port);

    size_t taken = 0;
    enet_uint32 received = 0;
    struct pollfd input = {.fd = 0, .events = POLLIN};
    while (poll(&input, 1, 0) == 0) {
        ENetEvent event;
        if (enet_host_service(host, &event, 5) > 0) {
            printf("event %d\n", event.type);
        }
        if (taken != slots_taken(host) || received != host->totalReceivedPackets) {
            taken = slots_taken(host);
            received = host->totalReceivedPackets;
            printf("received %u, taken %zu\n", received, taken);
        }
    }
    enet_host_destroy(host);
    return 0;
}
