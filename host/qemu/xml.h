/* Look-ups in libvirt's XML. */
#pragma once

#include <glib.h>

typedef struct _KpXml KpXml;

/* NULL, or text that isn't XML, gives a document in which nothing is found. */
KpXml *kp_xml_parse (const char *text);
void kp_xml_free (KpXml *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpXml, kp_xml_free)

/* Returns: (transfer full) (nullable): the XPath expression's value, unless that is empty. */
char *kp_xml_get (const KpXml *self, const char *xpath_format, ...) G_GNUC_PRINTF (2, 3);
