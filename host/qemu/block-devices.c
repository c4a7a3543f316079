#include "host/qemu/block-devices.h"

#include <sys/sysmacros.h>

#include "host/qemu/kernel-file.h"

#define MAX_DEVICES 64

static char *
read_attribute (const char *number, const char *name)
{
  g_autofree char *folder = g_build_filename ("/sys/dev/block", number, NULL);

  return kp_kernel_file_read (folder, name);
}

/* @number: (transfer full) (nullable) */
static void
add_device (GPtrArray *numbers, char *number)
{
  if (number != NULL && numbers->len < MAX_DEVICES &&
      !g_ptr_array_find_with_equal_func (numbers, number, g_str_equal, NULL))
    g_ptr_array_add (numbers, number);
  else
    g_free (number);
}

static void
add_lower_devices (GPtrArray *numbers, const char *number)
{
  g_autofree char *slaves_path = g_build_filename ("/sys/dev/block", number, "slaves", NULL);
  g_autofree char *partition = read_attribute (number, "partition");
  g_autoptr (GDir) slaves = g_dir_open (slaves_path, 0, NULL);
  const char *name;

  if (partition != NULL)
    add_device (numbers, read_attribute (number, "../dev"));
  while (slaves != NULL && (name = g_dir_read_name (slaves)) != NULL) {
    g_autofree char *folder = g_build_filename (slaves_path, name, NULL);

    add_device (numbers, kp_kernel_file_read (folder, "dev"));
  }
}

static GStrv
list_devices (dev_t device)
{
  g_autofree char *top = g_strdup_printf ("%u:%u", major (device), minor (device));
  GPtrArray *numbers = g_ptr_array_new ();

  add_device (numbers, read_attribute (top, "dev"));
  for (guint i = 0; i < numbers->len; i++)
    add_lower_devices (numbers, numbers->pdata[i]);
  g_ptr_array_add (numbers, NULL);
  return (GStrv) g_ptr_array_free (numbers, FALSE);
}

char *
kp_block_devices_describe (dev_t device)
{
  g_auto (GStrv) numbers = list_devices (device);

  return numbers[0] != NULL ? g_strjoinv (",", numbers) : NULL;
}

char *
kp_block_devices_find_suspended (dev_t device)
{
  g_auto (GStrv) numbers = list_devices (device);

  for (char **number = numbers; *number != NULL; number++) {
    g_autofree char *suspended = read_attribute (*number, "dm/suspended");

    if (g_strcmp0 (suspended, "1") == 0)
      return read_attribute (*number, "dm/name");
  }
  return NULL;
}
