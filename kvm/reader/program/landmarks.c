#include "kvm/reader/program/landmarks.h"

#include <string.h>

#include "src/arch/arch.h"

#define CODE(bytes) (bytes), sizeof (bytes) - 1
#define SYSCALL "\x0f\x05"
#define CLEAR_BP "\x31\xed"

/* The stubs are this short, on each side of the address. */
#define REACH 48
#define MAX_ENTRY_SIZE 128
#define MAX_EXIT_SIZE 12

/* The code around an address, which lies at @bytes + REACH. */
typedef struct {
  guint64 ip;
  guint8 bytes[2 * REACH];
} Around;

static gboolean
has_code (const Around *around, gsize before, const char *code, gsize size)
{
  return memcmp (around->bytes + REACH - before, code, size) == 0;
}

/* It loads the number of rt_sigreturn(), and makes the call. glibc's table has it start a byte
 * early, for the sake of callers. */
static KpLandmark
find_signal_return (const Around *around, gboolean is_caller)
{
  static const struct {
    const char *code;
    gsize size;
  } forms[] = { { CODE ("\x48\xc7\xc0\x0f\x00\x00\x00" SYSCALL) },
                { CODE ("\xb8\x0f\x00\x00\x00" SYSCALL) } };

  for (gsize i = 0; i < G_N_ELEMENTS (forms); i++)
    for (gsize before = 0; before <= (is_caller ? 0 : forms[i].size); before++)
      if (has_code (around, before, forms[i].code, forms[i].size))
        return (KpLandmark){ KP_LANDMARK_SIGNAL, "__restore_rt", around->ip - before - 1 };
  return (KpLandmark){ KP_LANDMARK_NONE };
}

/* After the system call the child clears RBP, calls the thread's function, and exits. */
static KpLandmark
find_thread_start (const Around *around)
{
  const guint8 *at = around->bytes + REACH;
  const guint8 *call = memmem (around->bytes, REACH, CODE (SYSCALL));
  const guint8 *child = call != NULL ? memmem (call, at - call, CODE (CLEAR_BP)) : NULL;
  const char *name = kp_arch_x86_64.name_stub (around->bytes, REACH);

  if (child == NULL || memmem (at, MAX_EXIT_SIZE, CODE (SYSCALL)) == NULL)
    return (KpLandmark){ KP_LANDMARK_NONE };
  return (KpLandmark){ KP_LANDMARK_ROOT, name != NULL ? name : "clone", around->ip - (at - child) };
}

/* Nothing called these: their addresses were planted on a new stack. */
static KpLandmark
find_planted (const Around *around)
{
  if (kp_arch_x86_64.is_coroutine_start (around->bytes + REACH, REACH))
    return (KpLandmark){ KP_LANDMARK_ROOT, "__start_context", around->ip - 1 };

  /* A goroutine returns between two NOPs, to a call of the function that ends it. */
  if (has_code (around, 1, CODE ("\x90\xe8")) && around->bytes[REACH + KP_CALL_CODE_SIZE] == 0x90 &&
      around->bytes[REACH + KP_CALL_CODE_SIZE + 1] == 0xcc)
    return (KpLandmark){ KP_LANDMARK_ROOT, "runtime.goexit", around->ip - 1 };
  return (KpLandmark){ KP_LANDMARK_NONE };
}

static gboolean
is_go_thread_start (const KpElfFunction *symbol)
{
  return symbol != NULL && (g_str_equal (symbol->name, "runtime.mstart") ||
                            g_str_equal (symbol->name, "runtime.mstart.abi0"));
}

/* The code at the entry point runs straight on, and never returns. */
static gboolean
is_in_entry_code (KpInstructions *code, guint64 entry, guint64 address)
{
  if (entry == 0 || address - entry >= MAX_ENTRY_SIZE)
    return FALSE;
  for (guint64 at = entry;;) {
    const KpDecoded instruction = kp_instructions_decode_flow (code, at);

    at += instruction.size;
    if (at > address || !kp_decoded_goes_on (&instruction))
      return at > address;
  }
}

KpLandmark
kp_find_landmark (KpInstructions *code, guint64 ip, gboolean is_caller, const KpElfFunction *symbol)
{
  const guint64 entry = kp_binary_get_entry (code->binary);
  Around around = { ip };
  KpLandmark landmark;

  if ((symbol == NULL || symbol->start == entry) && is_in_entry_code (code, entry, ip - is_caller))
    return (KpLandmark){ KP_LANDMARK_ROOT, "_start", entry };
  if (is_go_thread_start (symbol))
    return (KpLandmark){ KP_LANDMARK_ROOT, symbol->name, symbol->start };

  kp_instructions_read (code, ip - REACH, around.bytes, sizeof around.bytes);
  landmark = find_signal_return (&around, is_caller);
  if (landmark.kind == KP_LANDMARK_NONE && is_caller)
    landmark = find_planted (&around);
  return landmark.kind == KP_LANDMARK_NONE && is_caller ? find_thread_start (&around) : landmark;
}
