#include "host/qemu/libvirt.h"

#include "src/base/error.h"

/* It has the call for the guest's agent, and brings libvirt.so.0 with all the others. */
#define SONAME "libvirt-qemu.so.0"

KpLibvirt kp_libvirt;

/* Returns: (nullable): a GError. */
static gpointer
load_once (gpointer data)
{
  static const char *const names[] = { KP_LIBVIRT_FUNCTIONS (KP_LIBRARY_NAME) NULL };
  GError *error = NULL;

  kp_library_load (SONAME, names, &kp_libvirt, &error);
  return error;
}

gboolean
kp_libvirt_load (GError **error)
{
  static GOnce once = G_ONCE_INIT;
  const GError *trouble = g_once (&once, load_once, NULL);

  return trouble == NULL ||
         kp_fail (
             error, KP_ERROR_NOT_FOUND,
             "This host has no libvirt (%s); find the VM with 'kvmprof list' and give its --pid",
             trouble->message);
}
