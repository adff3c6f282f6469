/* ReadConsoleInputExW, for Wine. See mend_kernel32.py. */
#include <windows.h>

enum { KEEP_INPUT = 1, NEVER_WAIT = 2 };

__declspec(dllexport) BOOL WINAPI W(HANDLE console, INPUT_RECORD *records, DWORD wanted, DWORD *count, USHORT how) {
    DWORD pending = 0;
    BOOL would_wait = (how & NEVER_WAIT) && GetNumberOfConsoleInputEvents(console, &pending) && pending == 0;
    return ((how & KEEP_INPUT) || would_wait ? PeekConsoleInputW : ReadConsoleInputW)(console, records, wanted, count);
}
