/* What kvmprof and its guest reader say to each other, on two links.
 *
 * On the sample link kvmprof leads and never waits. On the broker link the reader asks for what it
 * may not fetch itself, and waits for each answer. kvmprof trusts nothing that comes on either. */
#pragma once

#include "kvm/probe/single-guest.h"
#include "src/confine/link.h"

#define KP_READER_SAMPLE_FD 3
#define KP_READER_BROKER_FD 4
#define KP_READER_MEMORY_FD 5 /* See kvm/memory/wire.h. */

#define KP_READER_MAX_FRAMES 1024
#define KP_READER_MAX_STACK_SIZE ((gsize) 128 * 1024) /* Encoded; real ones take a few KiB. */
#define KP_READER_MAX_TEXT_LENGTH 4096

typedef enum {
  /* To the reader, on the sample link. */
  KP_MESSAGE_START,  /* Answered by STARTED or FAILED. */
  KP_MESSAGE_SAMPLE, /* Answered by STACK. */
  KP_MESSAGE_FINISH, /* Answered by FINISHED. */

  /* From the reader, on the sample link. */
  KP_MESSAGE_STARTED,
  KP_MESSAGE_READY, /* Its first look for symbols is over. */
  KP_MESSAGE_STACK,
  KP_MESSAGE_FINISHED,
  KP_MESSAGE_GAP,
  KP_MESSAGE_FACT,
  KP_MESSAGE_LOADING, /* It is about to wait for the guest, so its next message may be slow. */

  /* From the reader, on the broker link. Each is answered by DONE or FAILED. */
  KP_MESSAGE_OPEN,    /* Varints: a KpResource, a timeout in ms. A descriptor comes with DONE. */
  KP_MESSAGE_QEMU_GA, /* Varints: a KpQemuGaVerb, its argument. DONE holds the reply. */

  KP_MESSAGE_DONE,
  KP_MESSAGE_FAILED,
} KpMessageType;

typedef enum {
  KP_RESOURCE_KALLSYMS,
  KP_RESOURCE_MODULES,
  KP_RESOURCE_VMLINUX,
  KP_RESOURCE_AGENT_SOCKET,
  KP_RESOURCE_AGENT_VSOCK,
  KP_RESOURCE_QEMU_GA_SOCKET,
} KpResource;

/* The part of a KpGuestConfig that the reader is told. Paths serve only in messages. */
typedef struct {
  const char *vm_name;
  const char *kallsyms_path;
  const char *modules_path;
  const char *vmlinux_path;
  KpGuestSymbols symbols;
  KpGuestStacks stacks;
  gboolean is_libvirt_domain;
  gboolean is_encrypted;
  gboolean has_agent_socket;
  gboolean has_vsock;
  gboolean has_qemu_ga_socket;
  gboolean has_qemu_ga_command;
} KpReaderConfig;

/* Reads a string that is short enough to pass on to kvmprof. An empty one gives NULL. */
gboolean kp_message_read_optional_text (KpCursor *body, const char **text, GError **error);

/* Each pair queues a message, and reads its body. What is read borrows from that body. */

void kp_message_queue_start (KpLink *link, const KpGuestConfig *config);
gboolean kp_message_read_start (KpCursor *body, KpReaderConfig *config, GError **error);

void kp_message_queue_sample (KpLink *link, const KpGuestSample *sample);
gboolean kp_message_read_sample (KpCursor *body, KpGuestSample *sample, GError **error);

/* @frames: of KpFrame. Reading replaces its contents, and admits only what a guest's stack holds.
 */
void kp_message_queue_stack (KpLink *link, const GArray *frames);
gboolean kp_message_read_stack (KpCursor *body, GArray *frames, GError **error);

/* A gap's id and a fact's key are of lower-case letters, '-' and '.', and begin with "guest". */
void kp_message_queue_gap (KpLink *link, const KpGap *gap);
gboolean kp_message_read_gap (KpCursor *body, KpGap *gap, GError **error);

void kp_message_queue_fact (KpLink *link, const char *key, const char *value);
gboolean kp_message_read_fact (KpCursor *body, const char **key, const char **value,
                               GError **error);

/* Reading sets @error to the failure, escaped for display. Returns: FALSE. */
void kp_message_queue_failure (KpLink *link, const GError *failure);
gboolean kp_message_read_failure (KpCursor *body, GError **error);
