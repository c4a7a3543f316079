/* The host's own libvirt, which matches its daemon and knows where its sockets are. Many hosts have
 * none, so kvmprof isn't linked to it. */
#pragma once

#include <libvirt/libvirt-qemu.h>
#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>

#include "src/base/library.h"

#define KP_LIBVIRT_FUNCTIONS(X)                                                                    \
  X (virConnectClose)                                                                              \
  X (virConnectGetURI)                                                                             \
  X (virConnectIsAlive)                                                                            \
  X (virConnectListAllDomains)                                                                     \
  X (virConnectOpen)                                                                               \
  X (virConnectOpenReadOnly)                                                                       \
  X (virDomainBlockStatsFlags)                                                                     \
  X (virDomainFree)                                                                                \
  X (virDomainGetDiskErrors)                                                                       \
  X (virDomainGetID)                                                                               \
  X (virDomainGetName)                                                                             \
  X (virDomainGetState)                                                                            \
  X (virDomainGetUUIDString)                                                                       \
  X (virDomainGetXMLDesc)                                                                          \
  X (virDomainIsActive)                                                                            \
  X (virDomainLookupByID)                                                                          \
  X (virDomainLookupByName)                                                                        \
  X (virDomainLookupByUUIDString)                                                                  \
  X (virDomainQemuAgentCommand)                                                                    \
  X (virGetLastErrorCode)                                                                          \
  X (virGetLastErrorMessage)                                                                       \
  X (virSetErrorFunc)                                                                              \
  X (virTypedParamsGetLLong)

typedef struct {
  KP_LIBVIRT_FUNCTIONS (KP_LIBRARY_POINTER)
} KpLibvirt;

/* It is empty until kp_libvirt_load() has succeeded. */
extern KpLibvirt kp_libvirt;

/* Any thread may call it, and only the first call does any work. */
gboolean kp_libvirt_load (GError **error);
