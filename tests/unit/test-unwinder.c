/* Unwinds this very process with real unwinders, which are this program run again. */
#include <dlfcn.h>
#include <glib/gstdio.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <ucontext.h>

#include "host/qemu/proc.h"
#include "host/unwinder/answers.h"
#include "host/unwinder/program.h"
#include "host/unwinder/user-stacks.h"
#include "host/unwinder/wire.h"
#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/confine/child.h"
#include "src/confine/sandbox.h"
#include "src/unwind/user-unwinder.h"

#define COPY_SIZE (1 << 16)
#define FAILED "unwinder-failed;"

typedef struct {
  KpUserStacks *stacks;
  guint n_answers;
  GString *names; /* Of the last answer, from its root. */
  guint64 top;
  char *gap;
  gboolean leaves_on_answer;
} Vm;

typedef struct {
  GMainContext *context;
  KpUnwinders *unwinders;
  Vm vms[2];
} Fixture;

static KpRegs regs;
static guint8 stack[COPY_SIZE];
static gsize stack_size;

/* The kernel does the copying, since a sanitizer would object. */
G_GNUC_NO_INLINE static void
take_copy (void)
{
  const KpArch *arch = kp_arch_native ();
  ucontext_t context;

  getcontext (&context);
  regs = (KpRegs){ context.uc_mcontext.gregs[REG_RIP] };
  kp_regs_set (&regs, arch->sp_reg, context.uc_mcontext.gregs[REG_RSP]);
  kp_regs_set (&regs, arch->fp_reg, context.uc_mcontext.gregs[REG_RBP]);
  stack_size = process_vm_readv (
      getpid (), &(struct iovec){ stack, COPY_SIZE }, 1,
      &(struct iovec){ GSIZE_TO_POINTER (regs.values[arch->sp_reg]), COPY_SIZE }, 1, 0);
}

static void
note_stack (gpointer data, guint64 id, guint32 tid, const KpFrame *frames, guint n_frames,
            guint64 top)
{
  Vm *vm = data;

  vm->n_answers++;
  vm->top = top;
  g_string_truncate (vm->names, 0);
  for (guint i = 0; i < n_frames; i++) {
    const char *name = frames[i].name != NULL ? frames[i].name : "?";

    g_string_append_printf (vm->names, "%.*s;", (int) strcspn (name, "."), name);
  }
  if (vm->leaves_on_answer)
    g_clear_pointer (&vm->stacks, kp_user_stacks_free);
}

static void
note_gap (gpointer data, const KpGap *gap)
{
  Vm *vm = data;

  g_assert_null (vm->gap);
  g_assert_cmpstr (gap->id, ==, "host-unwinder");
  vm->gap = g_strdup (gap->summary);
}

static const KpUserStackCallbacks callbacks = { note_stack, note_gap };

static void
settle (Fixture *fixture)
{
  for (gsize i = 0; i < G_N_ELEMENTS (fixture->vms); i++)
    while (fixture->vms[i].stacks != NULL && !kp_user_stacks_is_idle (fixture->vms[i].stacks))
      g_main_context_iteration (fixture->context, TRUE);
}

/* Returns: how many living unwinders there are. @last: (optional) */
static guint
count_unwinders (pid_t *last)
{
  g_autoptr (GArray) pids = kp_proc_list_processes ();
  guint n_found = 0;

  for (guint i = 0; i < pids->len; i++) {
    const pid_t pid = g_array_index (pids, pid_t, i);
    KpProcStat stat;

    if (kp_proc_read_stat (pid, &stat) && stat.parent == getpid ()) {
      n_found++;
      if (last != NULL)
        *last = pid;
    }
  }
  return n_found;
}

static void
wait_until_reaped (Fixture *fixture, pid_t pid)
{
  while (kill (pid, 0) == 0) {
    g_main_context_iteration (fixture->context, FALSE);
    g_usleep (1000);
  }
}

static void
set_up (Fixture *fixture, gconstpointer data)
{
  fixture->context = g_main_context_new ();
  g_main_context_push_thread_default (fixture->context);
  fixture->unwinders = kp_unwinders_new (kp_arch_native ());
  for (gsize i = 0; i < G_N_ELEMENTS (fixture->vms); i++)
    fixture->vms[i] = (Vm){
      kp_user_stacks_new (fixture->unwinders, getpid (), COPY_SIZE, &callbacks, &fixture->vms[i]),
      .names = g_string_new (NULL),
    };
  take_copy ();
  settle (fixture);
}

static void
tear_down (Fixture *fixture, gconstpointer data)
{
  for (gsize i = 0; i < G_N_ELEMENTS (fixture->vms); i++) {
    kp_user_stacks_free (fixture->vms[i].stacks);
    g_string_free (fixture->vms[i].names, TRUE);
    g_free (fixture->vms[i].gap);
  }
  kp_unwinders_free (fixture->unwinders);
  while (count_unwinders (NULL) > 0)
    g_usleep (1000);
  g_main_context_pop_thread_default (fixture->context);
  g_main_context_unref (fixture->context);
}

static gboolean
submit (Vm *vm)
{
  return kp_user_stacks_submit (vm->stacks, 1, getpid (), &regs, kp_cursor (stack, stack_size));
}

static const char *
unwind (Fixture *fixture, Vm *vm)
{
  const guint n_before = vm->n_answers;

  g_assert_true (submit (vm));
  settle (fixture);
  g_assert_cmpuint (vm->n_answers, ==, n_before + 1);
  return vm->names->str;
}

static void
assert_whole (Fixture *fixture, Vm *vm)
{
  const char *names = unwind (fixture, vm);

  g_test_message ("%s", names);
  g_assert_true (g_pattern_match_simple ("_start;*;g_test_run;*;take_copy;", names));
}

/* A build with a lax umask, or another user's, is not trusted. */
static gboolean
skip_unless_shared (void)
{
  struct stat program;

  g_assert_no_errno (stat ("/proc/self/exe", &program));
  if ((program.st_uid == 0 || program.st_uid == geteuid ()) && (program.st_mode & 022) == 0)
    return FALSE;
  g_test_skip ("needs a build that only this user can write to");
  return TRUE;
}

static void
test_chain (Fixture *fixture, gconstpointer data)
{
  Vm *vm = &fixture->vms[0];

  /* The second time, frames come by number. */
  assert_whole (fixture, vm);
  assert_whole (fixture, vm);
  g_assert_true (g_str_has_suffix (vm->names->str, ";set_up;take_copy;"));
  g_assert_cmpuint (vm->top - regs.values[kp_arch_native ()->sp_reg], <, COPY_SIZE);

  stack_size = 0;
  g_assert_cmpstr (unwind (fixture, vm), ==, "copy-ended;take_copy;");
  g_assert_cmpuint (vm->top, ==, 0);
  regs.pc = 0;
  g_assert_cmpstr (unwind (fixture, vm), ==, "");
}

static void
copy_in_handler (int number)
{
  take_copy ();
}

/* Only libunwind gets through a signal frame, and it too must work in the sandbox. */
static void
test_signal_frame (Fixture *fixture, gconstpointer data)
{
  sigaction (SIGUSR1, &(struct sigaction){ .sa_handler = copy_in_handler }, NULL);
  (void) raise (SIGUSR1);
  assert_whole (fixture, &fixture->vms[0]);
}

static void
test_order (Fixture *fixture, gconstpointer data)
{
  Vm *vm = &fixture->vms[0];

  kp_user_stacks_unmap_all (vm->stacks);
  g_assert_cmpstr (unwind (fixture, vm), ==, "bad-address;");
  kp_user_stacks_catch_up (vm->stacks);
  assert_whole (fixture, vm);

  /* A mapping that comes later doesn't hide this one. */
  g_assert_true (submit (vm));
  kp_user_stacks_map (vm->stacks, &(KpRegion){ regs.pc, regs.pc + 1, .path = "//anon" });
  settle (fixture);
  g_assert_true (g_str_has_suffix (vm->names->str, ";take_copy;"));
  g_assert_cmpstr (unwind (fixture, vm), ==, "no-unwind-info;?;");
}

static void
test_confined (Fixture *fixture, gconstpointer data)
{
  g_autofree char *user =
      g_strdup_printf ("\nUid:\t%u\t", geteuid () == 0 ? KP_NOBODY : geteuid ());
  g_autofree char *status = NULL;
  pid_t pid = 0;

  count_unwinders (&pid);
  status = kp_proc_read (pid, "status");
  g_assert_nonnull (strstr (status, user));
  g_assert_nonnull (strstr (status, "\nSeccomp:\t2"));
  g_assert_nonnull (strstr (status, "\nCapEff:\t0000000000000000"));
}

static void
test_sharing (Fixture *fixture, gconstpointer data)
{
  g_autofree char *path = NULL;
  kp_autofd int fd = g_file_open_tmp (NULL, &path, NULL);
  struct stat file;

  if (!skip_unless_shared ()) {
    g_assert_cmpuint (count_unwinders (NULL), ==, 1);
    g_assert_no_errno (geteuid () == 0 ? fchown (fd, KP_NOBODY, KP_NOBODY) : fchmod (fd, 0666));
    g_assert_no_errno (fstat (fd, &file));
    kp_user_stacks_map (fixture->vms[0].stacks, &(KpRegion){ 4096, 8192, 0, file.st_ino, path });
    assert_whole (fixture, &fixture->vms[0]);
    assert_whole (fixture, &fixture->vms[1]);
    g_assert_cmpuint (count_unwinders (NULL), ==, 2);
  }
  g_unlink (path);
}

/* A fork has our code at our addresses, so our stack does for it too. */
static void
test_other_process (Fixture *fixture, gconstpointer data)
{
  Vm *vm = &fixture->vms[1];
  pid_t pid;

  if (skip_unless_shared ())
    return;
  pid = fork ();
  if (pid == 0) {
    prctl (PR_SET_PDEATHSIG, SIGKILL);
    pause ();
    _exit (0);
  }
  kp_user_stacks_free (vm->stacks);
  vm->stacks = kp_user_stacks_new (fixture->unwinders, pid, COPY_SIZE, &callbacks, vm);
  settle (fixture);
  g_free (kp_child_end (pid));
  /* GLib's file is first read now that the process has gone. */
  assert_whole (fixture, vm);
  g_assert_cmpuint (count_unwinders (NULL), ==, 1);
  g_assert_null (kp_user_stacks_get_error (vm->stacks));

  kp_user_stacks_free (vm->stacks);
  vm->stacks = kp_user_stacks_new (fixture->unwinders, pid, COPY_SIZE, &callbacks, vm);
  settle (fixture);
  g_assert_nonnull (kp_user_stacks_get_error (vm->stacks));
}

static void
test_vdso (Fixture *fixture, gconstpointer data)
{
  void *vdso = dlopen ("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);

  if (vdso == NULL) {
    g_test_skip ("needs a vDSO");
    return;
  }
  regs.pc = GPOINTER_TO_SIZE (dlsym (vdso, "__vdso_time"));
  g_assert_true (g_str_has_suffix (unwind (fixture, &fixture->vms[0]), "time;"));
}

static void
keep_if_sampled (gpointer found, const KpRegion *region)
{
  if (region->start <= regs.pc && regs.pc < region->end)
    *(KpRegion *) found = *region;
}

static void
test_overwritten (Fixture *fixture, gconstpointer data)
{
  Vm *vm = &fixture->vms[0];
  g_autoptr (GBytes) program = kp_file_load ("/proc/self/exe", NULL);
  g_autofree char *maps = kp_proc_read (getpid (), "maps");
  g_autofree char *path = NULL;
  kp_autofd int fd = g_file_open_tmp (NULL, &path, NULL);
  KpRegion region = { 0 };
  struct stat file;

  g_assert_true (kp_file_write (fd, g_bytes_get_data (program, NULL), g_bytes_get_size (program)));
  g_assert_no_errno (fstat (fd, &file));
  kp_maps_for_each_code (maps, keep_if_sampled, &region);
  region.inode = file.st_ino;
  region.path = path;
  kp_user_stacks_map (vm->stacks, &region);
  assert_whole (fixture, vm);

  g_assert_no_errno (ftruncate (fd, 0));
  assert_whole (fixture, vm);
  kp_user_stacks_map (vm->stacks, &region);
  g_assert_cmpstr (unwind (fixture, vm), ==, "no-file;?;");
  g_unlink (path);
}

/* Leaves the unwinder stopped, and owing the first VM a stack. */
static pid_t
stop_in_turn (Fixture *fixture)
{
  pid_t pid = 0;

  g_assert_cmpuint (count_unwinders (&pid), ==, 1);
  g_assert_no_errno (kill (pid, SIGSTOP));
  g_assert_true (submit (&fixture->vms[0]));
  while (g_main_context_iteration (fixture->context, FALSE))
    continue;
  g_assert_true (submit (&fixture->vms[1]));
  return pid;
}

static void
assert_only_first_lost (Fixture *fixture, const char *reason)
{
  settle (fixture);
  g_assert_cmpstr (fixture->vms[0].names->str, ==, FAILED);
  g_assert_nonnull (strstr (fixture->vms[0].gap, reason));
  g_assert_true (g_str_has_suffix (fixture->vms[1].names->str, ";take_copy;"));
  g_assert_null (fixture->vms[1].gap);
  assert_whole (fixture, &fixture->vms[0]);
}

static void
test_killed (Fixture *fixture, gconstpointer data)
{
  if (skip_unless_shared ())
    return;
  kill (stop_in_turn (fixture), SIGKILL);
  assert_only_first_lost (fixture, "killed");
}

/* Makes every timer of the context due, in place of waiting. Sources are numbered from 1. */
static void
hurry (GMainContext *context)
{
  for (guint id = 1; id < 1000; id++) {
    GSource *source = g_main_context_find_source_by_id (context, id);

    if (source != NULL && g_source_get_ready_time (source) > 0)
      g_source_set_ready_time (source, 0);
  }
}

static void
test_stopped (Fixture *fixture, gconstpointer data)
{
  if (skip_unless_shared ())
    return;
  stop_in_turn (fixture);
  while (fixture->vms[0].n_answers == 0) {
    hurry (fixture->context);
    g_main_context_iteration (fixture->context, TRUE);
  }
  assert_only_first_lost (fixture, "silent");
}

static void
test_gives_up (Fixture *fixture, gconstpointer data)
{
  Vm *vm = &fixture->vms[0];
  pid_t pid = 0;

  if (skip_unless_shared ())
    return;
  g_clear_pointer (&fixture->vms[1].stacks, kp_user_stacks_free);
  for (guint n_kills = 0; count_unwinders (&pid) > 0; n_kills++) {
    g_assert_cmpuint (n_kills, <, 20);
    kill (pid, SIGKILL);
    wait_until_reaped (fixture, pid);
    /* The turn that finds the shared one spent is lost, and the next starts the VM's own. */
    unwind (fixture, vm);
    unwind (fixture, vm);
  }
  g_assert_cmpstr (unwind (fixture, vm), ==, FAILED);
  g_assert_nonnull (vm->gap);
}

static void
test_flood (Fixture *fixture, gconstpointer data)
{
  Vm *loud = &fixture->vms[0], *quiet = &fixture->vms[1];
  guint n_accepted = 0;

  if (skip_unless_shared ())
    return;
  stack_size = COPY_SIZE;
  while (submit (loud))
    g_assert_cmpuint (++n_accepted, <, 10000);
  g_assert_true (submit (quiet));
  while (quiet->n_answers == 0)
    g_main_context_iteration (fixture->context, TRUE);
  g_assert_cmpuint (loud->n_answers, <, n_accepted / 10);
  settle (fixture);
  g_assert_cmpuint (loud->n_answers, ==, n_accepted);
}

static void
test_flood_of_mappings (Fixture *fixture, gconstpointer data)
{
  Vm *vm = &fixture->vms[0];

  for (guint64 i = 1; i < 5000; i++)
    kp_user_stacks_map (vm->stacks, &(KpRegion){ i << 4, (i + 1) << 4, .path = "//anon" });
  g_assert_false (submit (vm));
  settle (fixture);
  assert_whole (fixture, vm);
}

static void
test_freed_by_callback (Fixture *fixture, gconstpointer data)
{
  Vm *vm = &fixture->vms[0];

  vm->leaves_on_answer = TRUE;
  g_assert_true (submit (vm));
  g_assert_true (submit (vm));
  assert_whole (fixture, &fixture->vms[1]);
  g_assert_cmpuint (vm->n_answers, ==, 1);
}

static gboolean
passes (KpFrame frame, guint depth)
{
  g_autoptr (KpAnswerEncoder) encoder = kp_answer_encoder_new ();
  g_autoptr (KpAnswerDecoder) decoder = kp_answer_decoder_new ();
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  g_autoptr (GByteArray) answer = g_byte_array_new ();
  guint64 top;

  while (frames->len < depth)
    g_array_append_val (frames, frame);
  kp_answer_encode (encoder, frames, 0, answer);
  return kp_answer_decode (decoder, kp_cursor (answer->data, answer->len), frames, &top, NULL);
}

static void
test_hostile_answers (void)
{
  g_autofree char *long_text = g_strnfill (KP_UNWINDER_MAX_TEXT + 1, 'x');
  const KpFrame code = { KP_FRAME_CODE, KP_LAYER_HOST_USER, long_text };

  g_assert_true (passes (code, KP_USER_MAX_FRAMES + 1));
  g_assert_false (passes (code, KP_USER_MAX_FRAMES + 2));
  g_assert_false (passes ((KpFrame){ KP_FRAME_CODE, KP_LAYER_HOST_KERNEL }, 1));
  g_assert_false (passes ((KpFrame){ KP_FRAME_GUEST, KP_LAYER_HOST_USER }, 1));
  g_assert_false (passes ((KpFrame){ KP_FRAME_CUT, KP_LAYER_HOST_USER, "made-up" }, 1));
  g_assert_false (passes ((KpFrame){ .layer = KP_LAYER_HOST_USER, .mapping.path = long_text }, 1));
}

static void
test_numbering_starts_again (void)
{
  g_autoptr (KpAnswerEncoder) encoder = kp_answer_encoder_new ();
  g_autoptr (KpAnswerDecoder) decoder = kp_answer_decoder_new ();
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  g_autoptr (GByteArray) answer = g_byte_array_new ();
  guint64 top;

  for (guint64 i = 0; i < 200; i++) {
    g_array_set_size (frames, 0);
    g_byte_array_set_size (answer, 0);
    for (guint64 j = 0; j < 200; j++)
      g_array_append_vals (frames, &(KpFrame){ .layer = KP_LAYER_HOST_USER, .offset = i * 200 + j },
                           1);
    kp_answer_encode (encoder, frames, 0, answer);
    g_assert_true (
        kp_answer_decode (decoder, kp_cursor (answer->data, answer->len), frames, &top, NULL));
    g_assert_cmpuint (g_array_index (frames, KpFrame, 0).offset, ==, i * 200);
  }
}

static void
add (const char *path, void (*test) (Fixture *, gconstpointer))
{
  g_test_add (path, Fixture, NULL, set_up, test, tear_down);
}

int
main (int argc, char **argv)
{
  kp_unwinder_run_if_requested (argc, argv);
  g_test_init (&argc, &argv, NULL);
  add ("/unwinder/chain", test_chain);
  add ("/unwinder/signal-frame", test_signal_frame);
  add ("/unwinder/order", test_order);
  add ("/unwinder/confined", test_confined);
  add ("/unwinder/sharing", test_sharing);
  add ("/unwinder/other-process", test_other_process);
  add ("/unwinder/vdso", test_vdso);
  add ("/unwinder/overwritten", test_overwritten);
  add ("/unwinder/killed", test_killed);
  add ("/unwinder/stopped", test_stopped);
  add ("/unwinder/gives-up", test_gives_up);
  add ("/unwinder/flood", test_flood);
  add ("/unwinder/flood-of-mappings", test_flood_of_mappings);
  add ("/unwinder/freed-by-callback", test_freed_by_callback);
  g_test_add_func ("/unwinder/hostile-answers", test_hostile_answers);
  g_test_add_func ("/unwinder/numbering-starts-again", test_numbering_starts_again);
  return g_test_run ();
}
