// All that the tools print.
#include "tools/cli/console.h"

#include "runtime/base/clock.h"
#include "runtime/base/file.h"
#include "runtime/base/printable.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { BAR_DELAY_NS = 1000000000, BAR_INTERVAL_NS = 100000000, BAR_WIDTH = 24 };

irc_console irc_console_open(const char *program) {
  const char *terminal = getenv("TERM");
  return (irc_console){
      .program = program,
      .start_ns = irc_now_ns(),
      .has_terminal = isatty(STDERR_FILENO) && (terminal == NULL || strcmp(terminal, "dumb") != 0),
  };
}

static void draw_bar(void *context, const char *stage, double fraction_done) {
  irc_console *console = context;
  int64_t now = irc_now_ns();
  if (now - console->start_ns < BAR_DELAY_NS || now - console->drawn_ns < BAR_INTERVAL_NS) {
    return;
  }
  console->drawn_ns = now;
  int percent = fraction_done >= 1 ? 100 : fraction_done > 0 ? (int)(fraction_done * 100) : 0;
  char bar[BAR_WIDTH + 1] = {0};
  memset(bar, '#', (size_t)(percent * BAR_WIDTH / 100));
  fprintf(stderr, "\r[%-*s] %3d%% %.40s\033[K", BAR_WIDTH, bar, percent, stage);
}

static void print_note(void *context, const char *message) {
  irc_console_note(context, message);
}

static void print_listing(void *context, const char *listing) {
  irc_console_log(context, listing);
}

void irc_console_listen(irc_console *console, irc_options *options) {
  irc_options_set_callbacks(options, console->has_terminal ? draw_bar : NULL, print_note,
                            print_listing, console);
}

void irc_console_clear(irc_console *console) {
  if (console->drawn_ns != 0) {
    fputs("\r\033[K", stderr);
    console->drawn_ns = 0;
  }
}

bool irc_console_print(irc_console *console, irc_text *text, irc_diag *diag) {
  irc_console_clear(console);
  bool ok = irc_file_write("-", &(irc_bytes){irc_text_string(text), text->size}, 1, diag);
  irc_text_free(text);
  return ok;
}

static void print_aside(irc_console *console, irc_text *text) {
  irc_console_clear(console);
  if (text->size > 0 && text->data[text->size - 1] != '\n') {
    irc_text_add(text, "\n");
  }
  fputs(irc_text_string(text), stderr);
  irc_text_free(text);
}

void irc_console_log(irc_console *console, const char *lines) {
  irc_text text = {0};
  irc_text_add_printable_lines(&text, lines);
  print_aside(console, &text);
}

void irc_console_note(irc_console *console, const char *message) {
  irc_text text = {0};
  irc_text_format(&text, "%s: note: ", console->program);
  irc_text_add_printable_lines(&text, message);
  print_aside(console, &text);
}

void irc_console_error(irc_console *console, const irc_diag *diag) {
  irc_text text = {0};
  irc_diag_render(diag, console->program, &text);
  print_aside(console, &text);
}
