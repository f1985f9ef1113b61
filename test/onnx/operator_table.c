// Prints the operator table of docs/onnx.md.
#include "ir/onnx/operators.h"

#include <stdio.h>

static bool is_plain(const irc_onnx_operator *row) {
  return row->known == NULL && row->note == NULL;
}

static void print_family(const irc_onnx_family *family) {
  const char *title = family->title;
  bool any_plain = false;
  for (int i = 0; i < family->count; i++) {
    if (is_plain(&family->operators[i])) {
      printf(any_plain ? "," : "| %s |", title);
      printf(" %s", family->operators[i].name);
      any_plain = true;
    }
  }
  if (any_plain) {
    puts(" | | |");
    title = "";
  }
  for (int i = 0; i < family->count; i++) {
    const irc_onnx_operator *row = &family->operators[i];
    if (!is_plain(row)) {
      printf("| %s | %s | %s | %s |\n", title, row->name, row->known != NULL ? row->known : "",
             row->note != NULL ? row->note : "");
      title = "";
    }
  }
}

int main(void) {
  puts("| family | operators | inputs needed when compiling | notes |\n|---|---|---|---|");
  const irc_onnx_family *family = NULL;
  for (int position = 0; (family = irc_onnx_family_at(position)) != NULL; position++) {
    print_family(family);
  }
  printf("\nThe newest opset is %d.\n", IRC_ONNX_NEWEST_OPSET);
  return fflush(stdout) != 0;
}
