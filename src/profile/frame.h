/* One element of a stack: a place in code, or a marker. The numbers here are part of the file
 * format. Strings are borrowed, may be NULL where they don't apply, and may hold any bytes. */
#pragma once

#include "src/base/cursor.h"

typedef enum {
  KP_LAYER_GUEST_USER = 0,
  KP_LAYER_GUEST_KERNEL = 1,
  KP_LAYER_HOST_KERNEL = 2,
  KP_LAYER_HOST_USER = 3,
  KP_N_LAYERS,
} KpLayer;

typedef enum {
  KP_FRAME_CODE = 0,
  KP_FRAME_GUEST = 1,     /* [guest] */
  KP_FRAME_PROCESS = 2,   /* [process: NAME] */
  KP_FRAME_EXIT = 3,      /* [exit: NAME] */
  KP_FRAME_COROUTINE = 4, /* [coroutine] */
  KP_FRAME_LINK = 5,      /* [inferred link] */
  KP_FRAME_CUT = 6,       /* [stack cut: NAME], at the root of the segment that was cut */

  /* These are added to I/O stacks as a profile is loaded. */
  KP_FRAME_DISK = 7,       /* [disk: NAME] */
  KP_FRAME_METADATA = 8,   /* [image metadata] */
  KP_FRAME_GUEST_TIME = 9, /* [timed in the guest] */

  /* Likewise, one of these ends each stack of the queue view. */
  KP_FRAME_QUEUED = 10,    /* [queued] */
  KP_FRAME_THROTTLED = 11, /* [throttled] */

  KP_FRAME_FLOW = 12, /* [flow: NAME], with addresses and ports; only if the user asks. */
  KP_N_FRAME_KINDS,
} KpFrameKind;

/* What an offset is counted in.
 *
 *   user code    the file's path; offsets are the file's own (link-time) addresses
 *   a kernel     KP_KERNEL_PATH; offsets count from _text, or from the symbol that @section names,
 *                so KASLR doesn't move them
 *   a module     its name; offsets count from the start of @section, or else of the module
 *   unplaced     no path; the offset is the run-time address */
typedef struct {
  const char *path;
  const char *build_id; /* Lower-case hex. */
  const char *section;
  union {
    guint32 boot; /* How often the guest had rebooted since the recording began. */

    /* For a guest's file with no build ID: tells it from others that have had the same path. */
    guint32 serial;
  };
} KpMapping;

#define KP_KERNEL_PATH "vmlinux"

/* The section of user code whose file couldn't be read. Offsets then count the file's bytes. */
#define KP_SECTION_UNREAD_FILE "(unread)"

/* The section of a guest's user code that a JIT made. It has no path. */
#define KP_SECTION_JIT "(jit)"

/* What a [process] marker has in place of a mapping. The marker's offset is the process's id. */
typedef struct {
  const char *program;   /* The path of its main file. */
  const char *arguments; /* Joined by spaces, if the user asked for them. */
  const char *cgroup;
} KpProcessTexts;

/* Found when a profile is read, and not saved in it. */
typedef struct {
  const char *path;
  guint32 line;
  guint32 inline_depth; /* 0 for a function that was really called. */
} KpSourcePlace;

typedef struct {
  KpFrameKind kind;
  KpLayer layer;
  const char *name; /* The function, or the marker's argument. */
  union {
    KpMapping mapping;
    KpProcessTexts process;
  };
  guint64 offset;          /* For a caller, inside the call instruction: its return address - 1. */
  guint64 function_offset; /* Its function's start; keeps a nameless one's samples together. */
  KpSourcePlace source;
} KpFrame;

static inline KpFrame
kp_frame_marker (KpFrameKind kind, KpLayer layer, const char *argument)
{
  return (KpFrame){ .kind = kind, .layer = layer, .name = argument };
}

static inline gboolean
kp_layer_is_guest (KpLayer layer)
{
  return layer == KP_LAYER_GUEST_USER || layer == KP_LAYER_GUEST_KERNEL;
}

static inline gboolean
kp_layer_is_kernel (KpLayer layer)
{
  return layer == KP_LAYER_GUEST_KERNEL || layer == KP_LAYER_HOST_KERNEL;
}

static inline gboolean
kp_frame_is_nameless (const KpFrame *self)
{
  return self->kind == KP_FRAME_CODE && self->name == NULL;
}

static inline gboolean
kp_frame_is_jit (const KpFrame *self)
{
  return self->kind == KP_FRAME_CODE && self->mapping.path == NULL &&
         g_strcmp0 (self->mapping.section, KP_SECTION_JIT) == 0;
}

/* Whether it gives a name to a stretch of one of a guest's programs, from its function's start to
 * its own offset. That holds for the whole recording, even if no event has the frame. */
static inline gboolean
kp_frame_names_guest_code (const KpFrame *self)
{
  return self->kind == KP_FRAME_CODE && self->layer == KP_LAYER_GUEST_USER && self->name != NULL &&
         self->mapping.path != NULL && self->function_offset != 0 && self->source.inline_depth == 0;
}

/* For tables of frames. A frame's place decides its source line, so that isn't compared. */
guint kp_frame_hash (gconstpointer key);
gboolean kp_frames_equal (gconstpointer left, gconstpointer right);

/* For tables that take the code of one layer and one build of a file as equal. */
guint kp_frame_hash_file (gconstpointer frame);
gboolean kp_frames_share_file (gconstpointer frame, gconstpointer other);

/* Likewise for the code of one function. */
guint kp_frame_hash_function (gconstpointer frame);
gboolean kp_frames_share_function (gconstpointer frame, gconstpointer other);

/* Makes @self borrow its strings from @strings instead. */
void kp_frame_keep_strings (KpFrame *self, GStringChunk *strings);

/* Returns: (transfer full): a copy of @frames that borrows its strings from @strings. */
GArray *kp_frames_copy (const KpFrame *frames, guint n_frames, GStringChunk *strings);

/* The form in which files hold a frame. A decoded one borrows its strings from @bytes. */
void kp_frame_encode (const KpFrame *self, GByteArray *out);
gboolean kp_frame_decode (KpFrame *self, KpCursor *bytes, GError **error);
