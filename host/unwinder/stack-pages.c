#include "host/unwinder/stack-pages.h"

#include <sys/uio.h>

#include "host/qemu/proc.h"

#define SMALLEST_PAGE 4096
#define ROOM_BELOW (96 << 10)
#define N_PAGES (ROOM_BELOW / SMALLEST_PAGE + 1)
#define MAX_ERRANDS 256
#define COROUTINE_STACK_SIZE (1 << 20)

typedef struct {
  pid_t pid;
  guint64 sp;
} Touch;

static void
touch_one (gpointer data)
{
  const Touch *touch = data;
  struct iovec pages[N_PAGES];
  guint8 bytes[N_PAGES];

  /* In this order, the read ends at the stack's guard page. */
  for (gsize i = 0; i < N_PAGES; i++)
    pages[i] = (struct iovec){ GSIZE_TO_POINTER (touch->sp - i * SMALLEST_PAGE), 1 };
  process_vm_readv (touch->pid, &(struct iovec){ bytes, N_PAGES }, 1, pages, N_PAGES, 0);
}

static void
touch_sleepers (gpointer data)
{
  const Touch *touch = data;
  g_autoptr (GArray) tids = kp_proc_list_threads (touch->pid);
  KpProcSyscall syscall;

  for (guint i = 0; i < tids->len; i++)
    if (kp_proc_read_syscall (g_array_index (tids, pid_t, i), &syscall))
      touch_one (&(Touch){ touch->pid, syscall.sp });
}

/* QEMU maps each coroutine's stack by itself, just above a guard page. */
static void
touch_coroutines (gpointer data)
{
  const Touch *touch = data;
  g_autofree char *maps = kp_proc_read (touch->pid, "maps");
  g_auto (GStrv) lines = g_strsplit (maps != NULL ? maps : "", "\n", -1);
  guint64 guard_end = 0;

  for (char **line = lines; *line != NULL && **line != '\0'; line++) {
    char *rest;
    const guint64 start = g_ascii_strtoull (*line, &rest, 16);
    const guint64 end = g_ascii_strtoull (rest + 1, &rest, 16);

    if (start == guard_end && end - start == COROUTINE_STACK_SIZE &&
        g_str_has_prefix (rest, " rw-p 00000000 00:00 0 "))
      touch_one (&(Touch){ touch->pid, end - 1 });
    guard_end = g_str_has_prefix (rest, " ---p") ? end : 0;
  }
}

static gboolean
add (KpErrands *errands, void (*work) (gpointer), Touch touch)
{
  if (kp_errands_count (errands) >= MAX_ERRANDS)
    return FALSE;
  kp_errands_add (errands, &(KpErrand){ work, NULL, g_free }, g_memdup2 (&touch, sizeof touch));
  return TRUE;
}

gboolean
kp_stack_pages_touch_below (KpErrands *errands, pid_t pid, guint64 sp)
{
  return add (errands, touch_one, (Touch){ pid, sp });
}

gboolean
kp_stack_pages_touch_all (KpErrands *errands, pid_t pid)
{
  return add (errands, touch_sleepers, (Touch){ pid });
}

gboolean
kp_stack_pages_touch_coroutines (KpErrands *errands, pid_t pid)
{
  return add (errands, touch_coroutines, (Touch){ pid });
}
