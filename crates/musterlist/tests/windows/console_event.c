// Runs a command, gives it a console event once a file exists, and succeeds if it then ends well.
//     console_event close|ctrl-c FILE COMMAND_LINE
//
// No function sends the event of a closing console. Windows delivers every event by starting a
// thread at CtrlRoutine in the process, and so does this.

#include <stdio.h>
#include <string.h>
#include <windows.h>

// Windows waits this long for a program whose console has closed.
#define GRACE_MS 5000

static int fail(const char *what) {
    fprintf(stderr, "console_event: %s (error %lu)\n", what, GetLastError());
    return 1;
}

int main(int argc, char **argv) {
    if (argc != 4) return fail("expected an event, a file and a command line");
    const ULONG_PTR event = strcmp(argv[1], "close") == 0 ? CTRL_CLOSE_EVENT : CTRL_C_EVENT;

    STARTUPINFOA startup = {.cb = sizeof startup};
    PROCESS_INFORMATION child;
    if (!CreateProcessA(NULL, argv[3], NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child)) {
        return fail("cannot start the command");
    }
    while (GetFileAttributesA(argv[2]) == INVALID_FILE_ATTRIBUTES) {
        if (WaitForSingleObject(child.hProcess, 50) != WAIT_TIMEOUT) return fail("it ended unasked");
    }

    // A system library has the same address in every process.
    FARPROC routine = GetProcAddress(GetModuleHandleA("kernelbase.dll"), "CtrlRoutine");
    LPTHREAD_START_ROUTINE start = (LPTHREAD_START_ROUTINE)(void (*)(void))routine;
    if (!start || !CreateRemoteThread(child.hProcess, NULL, 0, start, (void *)event, 0, NULL)) {
        return fail("cannot send the event");
    }
    if (WaitForSingleObject(child.hProcess, GRACE_MS) != WAIT_OBJECT_0) {
        TerminateProcess(child.hProcess, 1);
        return fail("it did not end in time");
    }
    DWORD status;
    return GetExitCodeProcess(child.hProcess, &status) && status == 0 ? 0 : fail("it ended badly");
}
