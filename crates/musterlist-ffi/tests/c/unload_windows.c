// Loads the DLL as an engine does, hosts and browses against a service that hangs, stops, and frees
// it, again and again.

#include <winsock2.h>

#include <tlhelp32.h>

// This program is not linked to the library, so a check that fails has no last error to show.
#define CHECK_WITHOUT_LIBRARY
#include "check.h"

#define ROUNDS 100
#define LIBRARY "musterlist.dll"
// The function of that name in the loaded library, with the type that the header gives it.
#define CALL(name) ((__typeof__(&musterlist_##name))look_up("musterlist_" #name))

static void (*look_up(const char *name))(void) {
    FARPROC function = GetProcAddress(GetModuleHandleA(LIBRARY), name);
    CHECK(function != NULL);
    return (void (*)(void))function;
}

static int threads(void) {
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 thread = {.dwSize = sizeof thread};
    int count = 0;
    for (BOOL more = Thread32First(snapshot, &thread); more; more = Thread32Next(snapshot, &thread)) {
        count += thread.th32OwnerProcessID == GetCurrentProcessId();
    }
    CloseHandle(snapshot);
    return count;
}

static void host_browse_and_unload(const char *scheme) {
    SOCKET listener = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {.sin_family = AF_INET};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int length = sizeof address;
    CHECK(bind(listener, (struct sockaddr *)&address, length) == 0 && listen(listener, 16) == 0);
    CHECK(getsockname(listener, (struct sockaddr *)&address, &length) == 0);
    char url[32];
    snprintf(url, sizeof url, "%s://127.0.0.1:%d", scheme, ntohs(address.sin_port));

    HMODULE library = LoadLibraryA(LIBRARY);
    CHECK(library != NULL);
    musterlist_config config = {sizeof config, .game = "unload", .url = url, .token = "dsc_x",
                                .app = "dscp_x"};
    musterlist_description attic = {sizeof attic, .name = "Attic", .port = 7777};
    musterlist_host *host;
    musterlist_browser *browser;
    OK(CALL(host_start)(&config, &attic, &host));
    OK(CALL(browser_open)(&config, &browser));
    SOCKET hanging[2];
    for (int n = 0; n < 2; n++) {
        char byte;
        hanging[n] = accept(listener, NULL, NULL);
        CHECK(recv(hanging[n], &byte, 1, 0) == 1);
    }
    OK(CALL(host_poll)(host, 0));
    OK(CALL(browser_poll)(browser, 0, NULL));

    // The service never confirms a delist, so that result is an error or not by how far it had got.
    CALL(host_stop)(host, 20);
    OK(CALL(browser_stop)(browser, 1000));
    CHECK(FreeLibrary(library) && GetModuleHandleA(LIBRARY) == NULL);
    closesocket(hanging[0]);
    closesocket(hanging[1]);
    closesocket(listener);
}

int main(void) {
    WSADATA winsock;
    CHECK(WSAStartup(MAKEWORD(2, 2), &winsock) == 0);
    const int before = threads();
    for (int round = 0; round < ROUNDS; round++) {
        host_browse_and_unload(round % 2 ? "https" : "http");
        CHECK(threads() == before);
    }
    return 0;
}
