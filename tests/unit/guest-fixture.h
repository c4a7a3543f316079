/* A KpGuest with its real reader process, in a folder that holds "kallsyms" and "modules". */
#pragma once

#include "kvm/probe/guest.h"

#define IN_VFS_READ 0xffffffff9a000110
#define IN_MODULE 0xffffffffc0000050
#define IN_USER_MODE 0x401000

#define KALLSYMS_TEXT                                                                              \
  "ffffffff9a000000 T _stext\n"                                                                    \
  "ffffffff9a000100 T vfs_read\n"                                                                  \
  "ffffffff9a000200 T _etext\n"                                                                    \
  "ffffffffc0000040 t virtio_queue_rq\t[virtio_blk]\n"
#define MODULES_TEXT "virtio_blk 16384 2 - Live 0xffffffffc0000000\n"

typedef struct {
  char *folder;
  KpGuest *guest;
  GString *log; /* A line for each callback. */
  guint n_submitted;
  guint n_answered;
  guint64 n_lost;
} Fixture;

void add_test (const char *name, void (*test) (Fixture *, gconstpointer), gconstpointer data);

void start (Fixture *fixture, KpGuestConfig config);

/* With 0, the sample is not in the guest. */
void submit (Fixture *fixture, guint64 ip_gva);

void await_answers (Fixture *fixture);
void await_phase (Fixture *fixture, KpGuestPhase phase);
void assert_matches (const char *text, const char *pattern);
void assert_finishes_with (Fixture *fixture, const char *pattern);
