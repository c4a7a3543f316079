#include "kvm/reader/linux/kernel.h"

#include <string.h>

#include "kvm/reader/linux/binary.h"
#include "kvm/reader/linux/block-layout.h"
#include "kvm/reader/linux/layout.h"
#include "kvm/reader/linux/module-list.h"
#include "src/symbols/build-id.h"

/* Debian's BTF and ORC tables take about 5 MiB each. */
#define MAX_TABLE_SIZE (64 * 1024 * 1024)
#define MAX_NOTES_SIZE 65536

#define BANNER_PREFIX "Linux version "
#define MAX_BANNER_LENGTH (sizeof BANNER_PREFIX + 64)

struct _KpKernel {
  KpMachine machine;
  KpMemory *memory;
  KpKernelBinary binary;
  KpCodeRange text;
  KpCodeRange init_text;
  KpCodeRange entry_text;
  char *release;
  char *build_id;
  KpKernelTypes *types;
  KpUnwindMethod method;
  KpOrcFormat orc_format;
  KpOrcTable *orc;
  KpModuleList *modules;
  KpDiskList *disks;
  KpProcesses *processes;
  KpGuestLayout layout;
  KpLookupLayout lookup;
};

KpCodeRange
kp_kernel_find_range (const KpKernel *self, const char *start, const char *end)
{
  guint64 start_gva, end_gva;

  if (!kp_kallsyms_find (self->binary.symbols, start, &start_gva) ||
      !kp_kallsyms_find (self->binary.symbols, end, &end_gva) || end_gva < start_gva)
    return (KpCodeRange){ 0 };
  return (KpCodeRange){ start_gva, end_gva - start_gva };
}

/* Finds what the linker put between __start_NAME and __stop_NAME. */
static KpCodeRange
find_section (const KpKernel *self, const char *name)
{
  g_autofree char *start = g_strconcat ("__start_", name, NULL);
  g_autofree char *stop = g_strconcat ("__stop_", name, NULL);

  return kp_kernel_find_range (self, start, stop);
}

/* Returns: (transfer full) (nullable) */
static GBytes *
read_section (const KpKernel *self, KpCodeRange range, gsize max_size)
{
  return range.size > 0 ? kp_memory_read_bytes (self->memory, range.start_gva, range.size, max_size)
                        : NULL;
}

static void
read_identity (KpKernel *self)
{
  g_autoptr (GBytes) notes = read_section (self, find_section (self, "notes"), MAX_NOTES_SIZE);
  g_autofree char *banner = NULL;
  guint64 banner_gva;

  if (notes != NULL)
    self->build_id =
        kp_build_id_from_notes (g_bytes_get_data (notes, NULL), g_bytes_get_size (notes));
  kp_kallsyms_set_build_id (self->binary.symbols, NULL, self->build_id);

  if (kp_kallsyms_find (self->binary.symbols, "linux_banner", &banner_gva))
    banner = kp_memory_read_string (self->memory, banner_gva, MAX_BANNER_LENGTH);
  if (banner != NULL && g_str_has_prefix (banner, BANNER_PREFIX)) {
    const char *release = banner + strlen (BANNER_PREFIX);

    self->release = g_strndup (release, strcspn (release, " "));
  }
}

static void
read_types (KpKernel *self)
{
  g_autoptr (GBytes) btf = read_section (self, find_section (self, "BTF"), MAX_TABLE_SIZE);

  if (btf != NULL)
    self->types = kp_kernel_types_new (btf);
}

static void
read_unwind_tables (KpKernel *self)
{
  const KpCodeRange ips_range = find_section (self, "orc_unwind_ip");
  g_autoptr (GBytes) ips = read_section (self, ips_range, MAX_TABLE_SIZE);
  g_autoptr (GBytes) entries =
      read_section (self, find_section (self, "orc_unwind"), MAX_TABLE_SIZE);

  if (ips != NULL && entries != NULL && kp_orc_detect_format (entries, &self->orc_format)) {
    self->orc = kp_orc_table_new (self->orc_format, ips_range.start_gva, ips, entries);
    self->method = KP_UNWIND_ORC;
  } else if (ips_range.size == 0 && kp_memory_get_paging (self->memory) != 0) {
    self->method = KP_UNWIND_FRAME_POINTERS;
  }
}

static void
publish_layout (KpKernel *self)
{
  kp_layout_describe_cpus (&self->layout, self->binary.symbols, self->memory);
  self->machine.set_layout (self->machine.data, &self->layout);
}

static void
read_modules (KpKernel *self)
{
  if (self->types != NULL)
    self->modules = kp_module_list_new (self->memory, self->types, self->binary.symbols,
                                        self->orc != NULL ? &self->orc_format : NULL);
  if (self->modules != NULL)
    kp_module_list_update (self->modules);
}

/* Some of the functions that tell who waits for a request are in modules. */
static void
publish_waiters (KpKernel *self)
{
  if (self->disks == NULL)
    return;
  kp_block_layout_describe_waiters (&self->layout.submitter, self->binary.symbols, self->types,
                                    self->modules);
  self->machine.set_layout (self->machine.data, &self->layout);
}

static void
read_disks (KpKernel *self)
{
  if (self->layout.has_tasks &&
      kp_block_layout_describe (&self->layout, self->binary.symbols, self->types, self->memory))
    self->disks =
        kp_disk_list_new (&self->machine, &self->layout, self->binary.symbols, self->types);
  publish_waiters (self);
}

static void
describe_programs (KpKernel *self)
{
  if (kp_program_layout_describe (&self->layout, &self->lookup, self->binary.symbols, self->types,
                                  self->memory))
    self->processes =
        kp_processes_new (kp_kernel_view_new (self->memory, &self->layout.program, &self->lookup));
}

KpKernel *
kp_kernel_attach (const KpMachine *machine, const KpBootMarks *marks, GError **error)
{
  g_autoptr (KpKernel) self = g_new0 (KpKernel, 1);

  self->machine = *machine;
  self->memory = kp_memory_new (machine);
  kp_memory_set_allowance (self->memory, KP_KERNEL_MAX_BYTES_READ);
  if (!kp_kernel_binary_find (self->memory, marks, &self->binary, error))
    return NULL;
  self->text = kp_kernel_find_range (self, "_text", "_etext");
  self->init_text = kp_kernel_find_range (self, "_sinittext", "_einittext");
  self->entry_text = kp_kernel_find_range (self, "__entry_text_start", "__entry_text_end");

  /* The layout comes first: samples can't be taken again, but they can wait to be unwound. */
  read_types (self);
  self->layout.syscall_entry_gva = marks->syscall_entry_gva;
  self->layout.paging = kp_memory_get_paging (self->memory);
  kp_layout_describe_tasks (&self->layout, self->binary.symbols, self->types);
  kp_layout_describe_memory (&self->layout, self->binary.symbols, self->memory);
  describe_programs (self);
  publish_layout (self);

  read_identity (self);
  read_unwind_tables (self);
  read_modules (self);
  read_disks (self);
  return g_steal_pointer (&self);
}

void
kp_kernel_free (KpKernel *self)
{
  if (self == NULL)
    return;
  kp_processes_free (self->processes);
  kp_disk_list_free (self->disks);
  kp_module_list_free (self->modules);
  kp_orc_table_free (self->orc);
  kp_kernel_types_free (self->types);
  g_free (self->build_id);
  g_free (self->release);
  kp_kernel_binary_clear (&self->binary);
  kp_memory_free (self->memory);
  g_free (self);
}

gboolean
kp_kernel_update (KpKernel *self, gboolean thoroughly)
{
  kp_memory_set_allowance (self->memory, KP_KERNEL_MAX_BYTES_READ);
  if (thoroughly) {
    kp_memory_forget (self->memory);
    publish_layout (self);
  }
  if (self->modules == NULL || !(thoroughly || kp_module_list_is_stale (self->modules)) ||
      !kp_module_list_update (self->modules))
    return FALSE;
  publish_waiters (self);
  return TRUE;
}

KpDiskList *
kp_kernel_refresh_disks (KpKernel *self)
{
  if (self->disks != NULL && kp_disk_list_refresh (self->disks))
    self->machine.set_layout (self->machine.data, &self->layout);
  return self->disks;
}

const char *
kp_kernel_get_release (const KpKernel *self)
{
  return self->release;
}

const char *
kp_kernel_get_build_id (const KpKernel *self)
{
  return self->build_id;
}

const KpKernelTypes *
kp_kernel_get_types (const KpKernel *self)
{
  return self->types;
}

KpProcesses *
kp_kernel_get_processes (const KpKernel *self)
{
  return self->processes;
}

const KpKallsyms *
kp_kernel_get_symbols (const KpKernel *self)
{
  return self->binary.symbols;
}

const KpGuestLayout *
kp_kernel_get_layout (const KpKernel *self)
{
  return &self->layout;
}

const KpLookupLayout *
kp_kernel_get_lookup (const KpKernel *self)
{
  return &self->lookup;
}

KpMemory *
kp_kernel_get_memory (const KpKernel *self)
{
  return self->memory;
}

KpUnwindMethod
kp_kernel_get_unwind_method (const KpKernel *self)
{
  return self->method;
}

static gboolean
is_own_code (const KpKernel *self, guint64 gva)
{
  return kp_code_range_contains (self->text, gva) || kp_code_range_contains (self->init_text, gva);
}

static const KpModule *
find_module (const KpKernel *self, guint64 gva)
{
  return self->modules != NULL && !is_own_code (self, gva)
             ? kp_module_list_find (self->modules, gva)
             : NULL;
}

KpFrame
kp_kernel_locate (const KpKernel *self, guint64 gva)
{
  const KpModule *module = find_module (self, gva);

  return kp_kallsyms_locate (module != NULL ? module->symbols : self->binary.symbols,
                             KP_LAYER_GUEST_KERNEL, gva);
}

/* Entry code's ways out have "return" or "SYSRET" in their names, and leave the task's copy alone.
 * One function in C moves the registers there from the CPU's stack. */
gboolean
kp_kernel_may_be_saving_registers (const KpKernel *self, guint64 gva)
{
  const char *name = kp_kernel_locate (self, gva).name;

  if (!kp_code_range_contains (self->entry_text, gva))
    return g_strcmp0 (name, "sync_regs") == 0;
  return name == NULL || (strstr (name, "return") == NULL && strstr (name, "SYSRET") == NULL);
}

const KpOrcTable *
kp_kernel_find_orc (const KpKernel *self, guint64 gva)
{
  const KpModule *module = find_module (self, gva);

  if (module != NULL)
    return module->orc;
  return is_own_code (self, gva) ? self->orc : NULL;
}

gboolean
kp_kernel_foreach_symbol (KpKernel *self, KpSymbolFunc func, gpointer data)
{
  return kp_symbol_tables_foreach (self->binary.tables, func, data) &&
         (self->modules == NULL || kp_module_list_foreach_symbol (self->modules, func, data));
}
