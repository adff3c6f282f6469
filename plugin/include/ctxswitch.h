/* The ctxswitch plugin ABI. A library exports the two functions below. docs/guides/handlers.md and docs/writing-a-backend.md
 * describe the methods.
 *
 * Nothing that one side allocates is freed by the other, and nothing may unwind out of a call. Calls can come from
 * any thread, and several at once. Standard output belongs to ctxswitch: answer through `write` only. */
#ifndef CTXSWITCH_H
#define CTXSWITCH_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CTXSWITCH_ABI_VERSION 1

#define CTXSWITCH_STDOUT 1
#define CTXSWITCH_STDERR 2

/* The library has no such method. Return this for any name that you do not know. */
#define CTXSWITCH_UNSUPPORTED (-1)
/* The call failed part way. Say why on CTXSWITCH_STDERR. */
#define CTXSWITCH_FAILED (-2)

/* Appends bytes to one stream of the answer. It copies them. Call it only on the calling thread, during the call. */
typedef void (*ctxswitch_write)(void *sink, int32_t stream, const uint8_t *bytes, size_t length);

/* Returns CTXSWITCH_ABI_VERSION. */
uint32_t ctxswitch_abi_version(void);

/* `input` is not terminated by a zero, and lasts for the call.
 *
 * For the method "hook", `input` is the hook's payload, and the result and the two streams mean what a hook command's
 * exit code, stdout and stderr do. For a backend's methods, input and output are JSON and the result is 0. */
int32_t ctxswitch_call(const char *method, const uint8_t *input, size_t length, ctxswitch_write write, void *sink);

#ifdef __cplusplus
}
#endif

#endif
