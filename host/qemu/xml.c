#include "host/qemu/xml.h"

#include <libxml/parser.h>
#include <libxml/xpath.h>

struct _KpXml {
  xmlDoc *document;
  xmlXPathContext *xpath;
};

KpXml *
kp_xml_parse (const char *text)
{
  KpXml *self = g_new0 (KpXml, 1);

  self->document = xmlReadDoc ((const xmlChar *) text, NULL, NULL,
                               XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING);
  if (self->document != NULL)
    self->xpath = xmlXPathNewContext (self->document);
  return self;
}

void
kp_xml_free (KpXml *self)
{
  if (self == NULL)
    return;
  xmlXPathFreeContext (self->xpath);
  xmlFreeDoc (self->document);
  g_free (self);
}

char *
kp_xml_get (const KpXml *self, const char *xpath_format, ...)
{
  g_autofree char *expression = NULL;
  xmlXPathObject *found;
  xmlChar *text;
  char *value;
  va_list args;

  if (self->xpath == NULL)
    return NULL;
  va_start (args, xpath_format);
  expression = g_strdup_vprintf (xpath_format, args);
  va_end (args);

  found = xmlXPathEval ((const xmlChar *) expression, self->xpath);
  text = xmlXPathCastToString (found);
  value = text != NULL && text[0] != '\0' ? g_strdup ((const char *) text) : NULL;
  xmlFree (text);
  xmlXPathFreeObject (found);
  return value;
}
