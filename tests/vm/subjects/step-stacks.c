/* Runs a program one instruction at a time, from its first breakpoint to its second, and prints the
 * stack at each, root first: step-stacks PROGRAM ARGUMENT... Every way to unwind must agree. */
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "src/unwind/user-unwinder.h"
#include "tests/unit/process.h"

#define BREAKPOINT 0xcc

static gboolean
read_word (gpointer pid, guint64 address, guint64 *word)
{
  errno = 0;
  *word = ptrace (PTRACE_PEEKDATA, GPOINTER_TO_INT (pid), address, NULL);
  return errno == 0;
}

/* Any signal on the way is the program's own. */
static void
resume_until_trap (pid_t pid, enum __ptrace_request how)
{
  int status, signal = 0;

  while (signal != SIGTRAP) {
    g_assert_no_errno (ptrace (how, pid, NULL, signal));
    g_assert_true (waitpid (pid, &status, 0) == pid && WIFSTOPPED (status));
    signal = WSTOPSIG (status);
  }
}

static KpRegs
read_regs (pid_t pid)
{
  struct user_regs_struct all;

  g_assert_no_errno (ptrace (PTRACE_GETREGS, pid, NULL, &all));
  return (KpRegs){ all.rip,
                   { all.rax, all.rdx, all.rcx, all.rbx, all.rsi, all.rdi, all.rbp, all.rsp, all.r8,
                     all.r9, all.r10, all.r11, all.r12, all.r13, all.r14, all.r15, all.rip },
                   (1 << 17) - 1 };
}

static char *
fold_stack (KpUserUnwinder *unwinder, const KpRegs *regs, pid_t pid)
{
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  const KpStackEnd end =
      kp_user_unwinder_walk (unwinder, regs, read_word, GINT_TO_POINTER (pid), frames);
  GString *text = g_string_new (kp_stack_end_id (end));

  for (guint i = frames->len; i-- > 0;) {
    const char *name = g_array_index (frames, KpFrame, i).name;

    g_string_append_printf (text, ";%s", name != NULL ? name : "??");
  }
  return g_string_free (text, FALSE);
}

static void
print_stacks (pid_t pid)
{
  g_autoptr (KpAddressSpace) space = process_load_space (pid);
  g_autoptr (KpUserUnwinder) usual = kp_user_unwinder_new (space, KP_UNWIND_CACHED_RULES);
  g_autoptr (KpUserUnwinder) full = kp_user_unwinder_new (space, KP_UNWIND_FULL_STEPS);
  guint64 code;

  for (KpRegs regs = read_regs (pid);
       read_word (GINT_TO_POINTER (pid), regs.pc, &code) && (guint8) code != BREAKPOINT;
       regs = read_regs (pid)) {
    g_autofree char *stack = fold_stack (usual, &regs, pid);
    g_autofree char *by_full_steps = fold_stack (full, &regs, pid);

    g_assert_cmpstr (stack, ==, by_full_steps);
    puts (stack);
    resume_until_trap (pid, PTRACE_SINGLESTEP);
  }
}

int
main (int argc, char **argv)
{
  const pid_t pid = fork ();

  if (pid == 0) {
    ptrace (PTRACE_TRACEME, 0, NULL, NULL);
    execv (argv[1], argv + 1);
    _exit (1);
  }
  waitpid (pid, NULL, 0);
  g_assert_no_errno (ptrace (PTRACE_SETOPTIONS, pid, NULL, PTRACE_O_EXITKILL));
  resume_until_trap (pid, PTRACE_CONT);
  print_stacks (pid);
  return 0;
}
