/* What the probe and its guest reader say to each other, on one link.
 *
 * The reader asks one question at a time, and waits. The probe sends nothing but answers, so none
 * waits behind samples, and trusts nothing that it receives. */
#pragma once

#include "kvm/wire/choices.h"
#include "kvm/wire/disk-reading.h"
#include "kvm/wire/net-reading.h"
#include "kvm/wire/sample.h"
#include "kvm/wire/survey.h"
#include "src/confine/link.h"
#include "src/profile/frame.h"
#include "src/profile/gap.h"

#define KP_READER_NAME "kvmprof-reader"

#define KP_READER_MAX_FRAMES 1024
#define KP_READER_MAX_STACK_SIZE ((gsize) 128 * 1024) /* Encoded; real ones take a few KiB. */
#define KP_READER_MAX_TEXT_LENGTH 4096

/* How long the start may wait for an agent's symbols, and how long samples may. */
#define KP_AGENT_SILENCE_MS 15000
#define KP_AGENT_TOTAL_MS 60000

typedef enum {
  /* The first question. Its number and form never change, so that any two versions can tell. */
  KP_MESSAGE_HELLO = 0, /* KP_VERSION as a string -> a KpReaderConfig */

  /* These two are the answers. The reader's last word may be FAILED too. */
  KP_MESSAGE_DONE,
  KP_MESSAGE_FAILED,

  /* The other questions. Each has two varints, which are 0 where they aren't named. */
  KP_MESSAGE_NEXT,   /* -> samples, once there are any; none at the end */
  KP_MESSAGE_READ,   /* An address, a size -> the bytes, and one that says if none were missing */
  KP_MESSAGE_GATHER, /* KpRamPieces follow the varints -> their bytes, and one such for each */
  KP_MESSAGE_RANGE,  /* An address -> the start and the end of the RAM at or above it */
  KP_MESSAGE_MARKS,  /* -> KpBootMarks */
  KP_MESSAGE_SET_LAYOUT, /* A KpGuestLayout follows the varints -> nothing */
  KP_MESSAGE_OPEN,       /* A KpResource -> a descriptor */
  KP_MESSAGE_QEMU_GA,    /* A KpQemuGaVerb, its argument -> the agent's reply */

  /* What the reader tells between questions. */
  KP_MESSAGE_STACK, /* Of the oldest sample that has none yet. */
  KP_MESSAGE_GAP,
  KP_MESSAGE_FACT,
  KP_MESSAGE_ATTACHED, /* It has looked for the kernel, and accepted the user's files. */
  KP_MESSAGE_LOADING,  /* It is about to wait for the guest, so its next stack may be slow. */
  KP_MESSAGE_FINISHED,
  KP_MESSAGE_DISK,   /* For a poll, one for each disk, */
  KP_MESSAGE_POLLED, /* and then this. */
  KP_MESSAGE_NAME,   /* Of a function that earlier stacks had without one. */
  KP_MESSAGE_SURVEY, /* For a poll, after those of the disks, */
  KP_MESSAGE_WAIT,   /* and then any number of these. */
  KP_MESSAGE_TASK,   /* For a listing, one for each thread. */
  KP_MESSAGE_NET,    /* For a poll, ahead of its survey. */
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
  const char *kallsyms_path;
  const char *modules_path;
  const char *vmlinux_path;
  KpGuestSymbols symbols;
  KpGuestStacks stacks;
  KpGuestPrograms programs;
  gboolean with_arguments;
  gboolean with_addresses;
  gboolean samples_tasks;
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

/* The answer to HELLO. */
void kp_message_queue_config (KpLink *link, const KpReaderConfig *config);
gboolean kp_message_read_config (KpCursor *body, KpReaderConfig *config, GError **error);

/* The answer to NEXT is any number of these. */
void kp_message_add_sample (GByteArray *body, const KpGuestSample *sample);
gboolean kp_message_read_sample (KpCursor *body, KpGuestSample *sample, GError **error);

/* @frames: of KpFrame. Reading replaces its contents, and admits only what a guest's stack holds.
 */
void kp_message_queue_stack (KpLink *link, const GArray *frames);
gboolean kp_message_read_stack (KpCursor *body, GArray *frames, GError **error);

/* @function: as the callback in kvm/probe/guest.h has it. */
void kp_message_queue_name (KpLink *link, const KpFrame *function);
gboolean kp_message_read_name (KpCursor *body, KpFrame *function, GError **error);

void kp_message_queue_disk (KpLink *link, const KpDiskReading *reading);
gboolean kp_message_read_disk (KpCursor *body, KpDiskReading *reading, GError **error);

void kp_message_queue_net (KpLink *link, const KpNetReading *reading);
gboolean kp_message_read_net (KpCursor *body, KpNetReading *reading, GError **error);

void kp_message_queue_survey (KpLink *link, const KpSurvey *survey);
gboolean kp_message_read_survey (KpCursor *body, KpSurvey *survey, GError **error);

/* Returns: (transfer full): @frames as the next two pairs take them. */
GBytes *kp_message_encode_stack (const GArray *frames);

/* @stack: (nullable). @frames: as for a stack. */
void kp_message_queue_wait (KpLink *link, const KpGuestWaitRow *wait, GBytes *stack);
gboolean kp_message_read_wait (KpCursor *body, KpGuestWaitRow *wait, GArray *frames,
                               GError **error);

void kp_message_queue_task (KpLink *link, const KpTaskReading *task, GBytes *stack);
gboolean kp_message_read_task (KpCursor *body, KpTaskReading *task, GArray *frames, GError **error);

/* A gap's id and a fact's key are of lower-case letters, '-' and '.', and begin with "guest". */
void kp_message_queue_gap (KpLink *link, const KpGap *gap);
gboolean kp_message_read_gap (KpCursor *body, KpGap *gap, GError **error);

void kp_message_queue_fact (KpLink *link, const char *key, const char *value);
gboolean kp_message_read_fact (KpCursor *body, const char **key, const char **value,
                               GError **error);

/* Reading sets @error to the failure, escaped for display. Returns: FALSE. */
void kp_message_queue_failure (KpLink *link, const GError *failure);
gboolean kp_message_read_failure (KpCursor *body, GError **error);
