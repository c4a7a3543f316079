#include "guest-agent/content.h"

#include <fcntl.h>
#include <string.h>
#include <sys/utsname.h>

#include "guest-agent/programs.h"
#include "src/base/encode.h"
#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/io.h"

#define MODULES_FOLDER "/sys/module"
#define MAX_ATTRIBUTE_SIZE 65536

typedef void (*DescribeModule) (GByteArray *out, const char *module);

static gboolean
write_file (KpReply *reply, const char *path, GError **error)
{
  kp_autofd int fd = open (path, O_RDONLY | O_CLOEXEC);
  guint8 buffer[65536];
  gssize size = -1;

  while (fd >= 0 && (size = read (fd, buffer, sizeof buffer)) > 0)
    if (!kp_reply_write (reply, buffer, size, error))
      return FALSE;
  return size == 0 || kp_fail_errno (error, "cannot read %s", path);
}

/* Returns: (nullable): NULL if it is gone, as happens when a module is unloaded meanwhile. */
static GBytes *
read_attribute (const char *path)
{
  kp_autofd int fd = open (path, O_RDONLY | O_CLOEXEC);

  return fd >= 0 ? kp_io_read_to_end (fd, MAX_ATTRIBUTE_SIZE, NULL) : NULL;
}

static void
describe_sections (GByteArray *out, const char *module)
{
  g_autofree char *folder = g_build_filename (MODULES_FOLDER, module, "sections", NULL);
  g_autoptr (GDir) sections = g_dir_open (folder, 0, NULL);
  const char *section;

  while (sections != NULL && (section = g_dir_read_name (sections)) != NULL) {
    g_autofree char *path = g_build_filename (folder, section, NULL);
    g_autoptr (GBytes) bytes = read_attribute (path);
    g_autofree char *address =
        bytes != NULL ? g_strndup (g_bytes_get_data (bytes, NULL), g_bytes_get_size (bytes)) : NULL;

    if (address != NULL) {
      kp_encode_string (out, module);
      kp_encode_string (out, section);
      kp_encode_u64 (out, g_ascii_strtoull (address, NULL, 16));
    }
  }
}

static void
describe_notes (GByteArray *out, const char *module, const char *path)
{
  g_autoptr (GBytes) notes = read_attribute (path);

  if (notes == NULL)
    return;
  kp_encode_string (out, module);
  kp_encode_u32 (out, g_bytes_get_size (notes));
  g_byte_array_append (out, g_bytes_get_data (notes, NULL), g_bytes_get_size (notes));
}

static void
describe_build_id (GByteArray *out, const char *module)
{
  g_autofree char *path =
      g_build_filename (MODULES_FOLDER, module, "notes", ".note.gnu.build-id", NULL);

  describe_notes (out, module, path);
}

/* Writes @out, then what @describe adds for each module. */
static gboolean
write_modules (KpReply *reply, GByteArray *out, DescribeModule describe, GError **error)
{
  g_autoptr (GDir) modules = g_dir_open (MODULES_FOLDER, 0, NULL);
  const char *module;

  while (modules != NULL && (module = g_dir_read_name (modules)) != NULL)
    describe (out, module);
  return kp_reply_write (reply, out->data, out->len, error);
}

static gboolean
write_hello (KpReply *reply, KpCursor request, GError **error)
{
  struct utsname names;

  if (uname (&names) < 0)
    return kp_fail_errno (error, "cannot name the kernel");
  return kp_reply_write (reply, names.release, strlen (names.release) + 1, error);
}

static gboolean
write_kallsyms (KpReply *reply, KpCursor request, GError **error)
{
  return write_file (reply, "/proc/kallsyms", error);
}

static gboolean
write_module_list (KpReply *reply, KpCursor request, GError **error)
{
  const char *path = "/proc/modules";

  /* A kernel built without module support has no such file. */
  return access (path, F_OK) < 0 || write_file (reply, path, error);
}

static gboolean
write_sections (KpReply *reply, KpCursor request, GError **error)
{
  g_autoptr (GByteArray) out = g_byte_array_new ();

  return write_modules (reply, out, describe_sections, error);
}

static gboolean
write_build_ids (KpReply *reply, KpCursor request, GError **error)
{
  g_autoptr (GByteArray) out = g_byte_array_new ();

  describe_notes (out, "", "/sys/kernel/notes");
  return write_modules (reply, out, describe_build_id, error);
}

static gboolean
write_btf (KpReply *reply, KpCursor request, GError **error)
{
  return write_file (reply, "/sys/kernel/btf/vmlinux", error);
}

KpContentWriter
kp_content_find_writer (guint8 request)
{
  static const KpContentWriter writers[] = {
    [KP_REQUEST_HELLO] = write_hello,
    [KP_REQUEST_KALLSYMS] = write_kallsyms,
    [KP_REQUEST_MODULES] = write_module_list,
    [KP_REQUEST_SECTIONS] = write_sections,
    [KP_REQUEST_BUILD_IDS] = write_build_ids,
    [KP_REQUEST_BTF] = write_btf,
    [KP_REQUEST_LOCATE] = kp_programs_write_places,
  };

  return request < G_N_ELEMENTS (writers) ? writers[request] : NULL;
}
