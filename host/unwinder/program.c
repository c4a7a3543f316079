#include "host/unwinder/program.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "host/unwinder/answers.h"
#include "host/unwinder/user-stacks.h"
#include "host/unwinder/wire.h"
#include "src/base/encode.h"
#include "src/base/fd.h"
#include "src/base/io.h"
#include "src/confine/child.h"
#include "src/confine/sandbox.h"
#include "src/symbols/build-id.h"
#include "src/symbols/elf-copy.h"
#include "src/unwind/user-unwinder.h"

#define ROOT_FRAME_ROOM 256

/* A perf-PID.map, which is read on as it grows. */
typedef struct {
  int fd;
  KpJitMap *map;
} JitFile;

/* It lasts until its mappings change. */
typedef struct {
  KpAddressSpace *space;
  KpUserUnwinder *unwinder;
  KpAnswerEncoder *encoder;
  GHashTable *binaries; /* The numbers of those that it maps. */
  JitFile *jit;         /* (nullable) */
} Vm;

typedef struct {
  const KpArch *arch;
  KpLink *link;
  GBytes *vdso;
  GHashTable *vms;       /* By number. */
  GHashTable *files;     /* KpCodeFile, by its binary's number. */
  GHashTable *jit_files; /* Likewise. */
  GByteArray *turn;      /* Its messages are set aside, since asking for a file uses the link. */
  GByteArray *answer;
  GArray *frames;
} Program;

static void
vm_free (gpointer data)
{
  Vm *vm = data;

  g_hash_table_unref (vm->binaries);
  kp_answer_encoder_free (vm->encoder);
  kp_user_unwinder_free (vm->unwinder);
  kp_address_space_free (vm->space);
  g_free (vm);
}

static void
jit_file_free (gpointer data)
{
  JitFile *file = data;

  kp_clear_fd (&file->fd);
  kp_jit_map_free (file->map);
  g_free (file);
}

/* Returns: a descriptor, or -1. */
static int
ask_for_file (Program *self, KpUnwinderMessage type, const GByteArray *question)
{
  KpMessage reply;

  kp_link_queue (self->link, type, question);
  return kp_link_receive (self->link, &reply, KP_NO_DEADLINE, NULL) ? kp_link_take_fd (self->link)
                                                                    : -1;
}

static int
ask_for_binary (Program *self, guint64 number)
{
  g_autoptr (GByteArray) question = g_byte_array_new ();

  kp_encode_varint (question, number);
  return ask_for_file (self, KP_UNWINDER_BINARY, question);
}

/* Takes @taken_fd, which may be -1. */
static KpElfFile *
copy_elf (int taken_fd)
{
  kp_autofd int fd = taken_fd;

  return fd >= 0 ? kp_elf_file_copy (fd) : NULL;
}

/* Takes @elf, which may be NULL. */
static KpCodeFile *
load_code (Program *self, KpElfFile *elf)
{
  const char *build_id = elf != NULL ? kp_elf_file_get_build_id (elf) : NULL;
  g_autoptr (GByteArray) question = g_byte_array_new ();
  g_autoptr (KpElfFile) debug = NULL;

  kp_encode_string (question, build_id);
  if (kp_build_id_is_valid (build_id))
    debug = copy_elf (ask_for_file (self, KP_UNWINDER_DEBUG_FILE, question));
  if (debug != NULL && !kp_build_ids_match (kp_elf_file_get_build_id (debug), build_id))
    g_clear_pointer (&debug, kp_elf_file_unref);
  return elf != NULL ? kp_code_file_new (elf, debug) : NULL;
}

/* A region's inode is its binary's number here. */
static KpCodeFile *
open_region (gpointer data, const KpRegion *region)
{
  Program *self = data;
  KpCodeFile *file = g_hash_table_lookup (self->files, GSIZE_TO_POINTER (region->inode));

  if (g_str_equal (region->path, KP_VDSO_PATH))
    return load_code (self, kp_elf_file_new (self->vdso));
  if (file == NULL && region->inode != 0) {
    file = load_code (self, copy_elf (ask_for_binary (self, region->inode)));
    if (file != NULL)
      g_hash_table_insert (self->files, GSIZE_TO_POINTER (region->inode), file);
  }
  return file != NULL ? kp_code_file_ref (file) : NULL;
}

static JitFile *
get_jit_file (Program *self, guint64 number)
{
  JitFile *file = g_hash_table_lookup (self->jit_files, GSIZE_TO_POINTER (number));

  if (file == NULL) {
    file = g_new (JitFile, 1);
    *file = (JitFile){ ask_for_binary (self, number), kp_jit_map_new () };
    g_hash_table_insert (self->jit_files, GSIZE_TO_POINTER (number), file);
  }
  return file;
}

static Vm *
vm_new (Program *self, KpCursor mappings)
{
  KpAddressSpace *space = kp_address_space_new (self->arch, open_region, self);
  Vm *vm = g_new (Vm, 1);
  KpRegion region = { 0 };

  *vm = (Vm){ space, kp_user_unwinder_new (space, KP_UNWIND_CACHED_RULES), kp_answer_encoder_new (),
              g_hash_table_new (NULL, NULL) };
  while (kp_cursor_read_varint (&mappings, &region.start, NULL) &&
         kp_cursor_read_varint (&mappings, &region.end, NULL) &&
         kp_cursor_read_varint (&mappings, &region.file_offset, NULL) &&
         kp_cursor_read_varint (&mappings, &region.inode, NULL) &&
         kp_cursor_read_string (&mappings, &region.path, NULL)) {
    /* Every stack needs the program, which comes first, and the C library. */
    const gboolean is_needed =
        kp_address_space_count_regions (space) == 0 || strstr (region.path, "/libc.so") != NULL;

    if (*region.path == '\0')
      region.path = NULL;
    if (region.path == NULL && region.inode != 0) {
      vm->jit = get_jit_file (self, region.inode);
      kp_address_space_set_jit_map (space, vm->jit->map);
    }
    kp_address_space_map (space, &region);
    g_hash_table_add (vm->binaries, GSIZE_TO_POINTER (region.inode));
    if (is_needed)
      kp_address_space_lookup (space, region.start, FALSE);
  }
  return vm;
}

static gboolean
maps_binary (gpointer key, gpointer vm, gpointer number)
{
  return g_hash_table_contains (((Vm *) vm)->binaries, number);
}

static gboolean
is_unmapped (gpointer number, gpointer file, gpointer vms)
{
  return g_hash_table_find (vms, maps_binary, number) == NULL;
}

/* Returns: the stack's top, as KpUserStackCallbacks has it. */
static guint64
walk (const Program *self, const Vm *vm, const KpRegs *regs, KpCursor stack)
{
  KpStackCopy copy = { regs->values[self->arch->sp_reg], stack };
  KpStackEnd end;

  /* vhost and io_uring threads belong to QEMU, but never run its code. */
  if (regs->pc == 0)
    return KP_STACK_TOP_UNKNOWN;
  end = kp_user_unwinder_walk (vm->unwinder, regs, kp_stack_copy_read_word, &copy, self->frames);
  kp_stack_end_segment (self->frames, 0, KP_LAYER_HOST_USER, end);
  /* A coroutine's stack is not the thread's own. */
  if (end == KP_STACK_WHOLE && copy.used_size > 0 &&
      g_array_index (self->frames, KpFrame, 0).kind == KP_FRAME_CODE)
    return copy.sp + copy.used_size + ROOT_FRAME_ROOM;
  return end == KP_STACK_COPY_ENDED ? 0 : KP_STACK_TOP_UNKNOWN;
}

static void
answer_stack (Program *self, const Vm *vm, KpCursor body)
{
  KpRegs regs = { 0 };
  guint64 top;

  kp_cursor_read_copy (&body, &regs, sizeof regs, NULL);
  if (vm->jit != NULL && kp_jit_map_read (vm->jit->map, vm->jit->fd))
    kp_address_space_set_jit_map (vm->space, vm->jit->map);
  g_array_set_size (self->frames, 0);
  top = walk (self, vm, &regs, kp_cursor (body.data + body.offset, kp_cursor_remaining (&body)));
  g_byte_array_set_size (self->answer, 0);
  kp_answer_encode (vm->encoder, self->frames, top, self->answer);
  kp_link_queue (self->link, KP_UNWINDER_ANSWER, self->answer);
}

static void
take_turn (Program *self)
{
  KpCursor turn = kp_cursor (self->turn->data, self->turn->len), body;
  guint64 vm = 0;
  guint32 type, size;

  while (kp_cursor_read_u32 (&turn, &type, NULL) && kp_cursor_read_u32 (&turn, &size, NULL) &&
         kp_cursor_read_slice (&turn, size, &body, NULL)) {
    if (type == KP_UNWINDER_TURN) {
      kp_cursor_read_varint (&body, &vm, NULL);
    } else if (type == KP_UNWINDER_STACK) {
      answer_stack (self, g_hash_table_lookup (self->vms, GSIZE_TO_POINTER (vm)), body);
    } else {
      if (type == KP_UNWINDER_MAPPINGS)
        g_hash_table_insert (self->vms, GSIZE_TO_POINTER (vm), vm_new (self, body));
      else
        g_hash_table_remove (self->vms, GSIZE_TO_POINTER (vm));
      g_hash_table_foreach_remove (self->files, is_unmapped, self->vms);
      g_hash_table_foreach_remove (self->jit_files, is_unmapped, self->vms);
    }
  }
}

static gboolean
ask_for_turn (Program *self, GError **error)
{
  KpMessage message;

  g_byte_array_set_size (self->turn, 0);
  kp_link_queue (self->link, KP_UNWINDER_NEXT, NULL);
  while (kp_link_receive (self->link, &message, KP_NO_DEADLINE, error)) {
    if (message.type == KP_UNWINDER_END)
      return TRUE;
    kp_encode_u32 (self->turn, message.type);
    kp_encode_u32 (self->turn, message.body.size);
    g_byte_array_append (self->turn, message.body.data, message.body.size);
  }
  return FALSE;
}

G_GNUC_NORETURN static void
run (const KpArch *arch)
{
  Program self = {
    .arch = arch,
    .link = kp_link_new (KP_CHILD_FD),
    .vdso = kp_maps_copy_own_vdso (),
    .vms = g_hash_table_new_full (NULL, NULL, NULL, vm_free),
    .files = g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) kp_code_file_unref),
    .jit_files = g_hash_table_new_full (NULL, NULL, NULL, jit_file_free),
    .turn = g_byte_array_new (),
    .answer = g_byte_array_new (),
    .frames = g_array_new (FALSE, FALSE, sizeof (KpFrame)),
  };
  GError *error = NULL;

  kp_link_accept_fds (self.link);
  if (kp_sandbox_enter (&error))
    while (ask_for_turn (&self, &error))
      take_turn (&self);

  g_byte_array_set_size (self.answer, 0);
  kp_encode_string (self.answer, error->message);
  kp_link_queue (self.link, KP_UNWINDER_FAILURE, self.answer);
  kp_link_drain (self.link, NULL);
  /* Exit handlers, such as a leak checker's, could not work in the sandbox. */
  _exit (EXIT_FAILURE);
}

void
kp_unwinder_run_if_requested (int argc, char **argv)
{
  if (argc != 3 || !g_str_equal (argv[1], KP_UNWINDER_ARGUMENT) ||
      kp_arch_for_name (argv[2]) == NULL)
    return;

  /* systemd and timeout(1) signal every process of a job; kvmprof still needs this one then. */
  (void) signal (SIGINT, SIG_IGN);
  (void) signal (SIGTERM, SIG_IGN);
  (void) signal (SIGHUP, SIG_IGN);
  prctl (PR_SET_NAME, KP_UNWINDER_NAME);
  run (kp_arch_for_name (argv[2]));
}
