/* What kvmprof and kvmprof-agent say to each other; docs/guest-agent.md describes it in full.
 *
 * The host sends one request at a time. The answer is a zstd stream in DATA packets and then END,
 * or a refusal. A new request abandons an unfinished answer. */
#pragma once

#include <glib.h>

/* Changes only if old and new can no longer talk. A new request needs no new version. */
#define KP_PROTOCOL_VERSION 1

#define KP_AGENT_PORT_NAME "org.kvmprof.agent.0"

/* Below 1024, so that only the guest's root can listen on it. */
#define KP_AGENT_VSOCK_PORT 987

#define KP_PACKET_MAX_PAYLOAD 16384

typedef enum {
  KP_REQUEST_HELLO = 1,     /* The kernel's release, a string. */
  KP_REQUEST_KALLSYMS = 2,  /* /proc/kallsyms */
  KP_REQUEST_MODULES = 3,   /* /proc/modules */
  KP_REQUEST_SECTIONS = 4,  /* Repeated: module string, section string, u64 address. */
  KP_REQUEST_BUILD_IDS = 5, /* Repeated: module string ("" for the kernel), u32 size, ELF notes. */
  KP_REQUEST_BTF = 6,       /* /sys/kernel/btf/vmlinux */
  /* Asks, repeated: u32 process id, its name, u64 address. Each answer is a file's path and, unless
   * that is empty, its build ID, the function, and as u64 the address in the file and the
   * function's start and size. */
  KP_REQUEST_LOCATE = 7,

  KP_REPLY_DATA = 128,
  KP_REPLY_END = 129,
  KP_REPLY_FAILED = 130,      /* A string that says why. */
  KP_REPLY_UNSUPPORTED = 131, /* The request, or its version, is unknown to this agent. */
} KpPacketType;

typedef struct {
  guint8 version;
  guint8 type;
  guint64 tag; /* Unique to a request, and repeated in its answer. */
  const guint8 *payload;
  gsize payload_size;
} KpPacket;
