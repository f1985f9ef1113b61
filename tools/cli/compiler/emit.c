// --emit: writing the program at one stage of compiling.
#include "tools/cli/compiler/compiler.h"

#include "ir/print.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

typedef struct {
  const char *name;
  irc_emit_stage stage;
  unsigned targets;      // a bit for each that has this stage
  const char *extension; // of its file for each kernel, or NULL when all go in one
} stage_form;

enum { CPU = 1U << IRC_TARGET_CPU, VULKAN = 1U << IRC_TARGET_VULKAN };

static const stage_form stage_forms[] = {
    [IRC_FORM_LOOPS] = {"loops", IRC_EMIT_LOOPS, CPU | VULKAN},
    [IRC_FORM_LLVM] = {"llvm", IRC_EMIT_LLVM, CPU},
    [IRC_FORM_ASM] = {"asm", IRC_EMIT_ASM, CPU},
    [IRC_FORM_GLSL] = {"glsl", IRC_EMIT_GLSL, VULKAN, "comp"},
    [IRC_FORM_SPIRV] = {"spirv", IRC_EMIT_SPIRV, VULKAN, "spv"},
    [IRC_FORM_IRCX] = {"ircx", IRC_EMIT_NOTHING, CPU | VULKAN},
};

// Nothing is written until all has compiled, so that a failure leaves no part of a result.
typedef struct {
  IRC_VECTOR(const char *) names;
  IRC_VECTOR(irc_bytes) code;
  irc_arena arena;
} kernel_listings;

static bool keep_listing(void *context, const char *kernel_name, irc_bytes code, irc_diag *diag) {
  (void)diag;
  kernel_listings *listings = context;
  char *name = irc_arena_format(&listings->arena, "%.100s", kernel_name);
  for (char *c = name; *c != '\0'; c++) {
    *c = isalnum((unsigned char)*c) ? *c : '_';
  }
  code.data = irc_arena_copy(&listings->arena, code.data, code.size);
  IRC_PUSH(listings->names, name);
  IRC_PUSH(listings->code, code);
  return true;
}

static bool write_each(kernel_listings *listings, const char *folder, const char *extension,
                       irc_diag *diag) {
  bool ok = irc_folder_make(folder, diag);
  for (int i = 0; ok && i < listings->code.count; i++) {
    const char *path =
        irc_arena_format(&listings->arena, "%s/%s.%s", folder, listings->names.items[i], extension);
    ok = irc_file_write(path, &listings->code.items[i], 1, diag);
  }
  return ok;
}

static bool is_standard_output(const char *path) {
  return path == NULL || strcmp(path, "-") == 0;
}

// Without --target, the stage implies one.
static bool choose_target(irc_arguments *arguments, const stage_form *form, irc_diag *diag) {
  if (arguments->target_count == 0) {
    arguments->options.target = (irc_target)__builtin_ctz(form->targets);
  }
  return (form->targets & 1U << arguments->options.target) ||
         irc_fail(diag, IRC_BAD_INPUT, "the %s target has no %s to emit",
                  irc_target_name(arguments->options.target), form->name);
}

static bool emit_stage(irc_session *session, irc_diag *diag) {
  const stage_form *form = &stage_forms[session->arguments.form];
  const char *path = session->arguments.output;
  if (form->stage == IRC_EMIT_SPIRV && is_standard_output(path)) {
    return irc_fail(diag, IRC_BAD_INPUT, "--emit spirv needs -o DIR, for a file for each kernel");
  }
  if (form->stage == IRC_EMIT_NOTHING && is_standard_output(path) && isatty(STDOUT_FILENO)) {
    return irc_fail(diag, IRC_BAD_INPUT, "--emit ircx needs -o FILE, since the result is not text");
  }
  kernel_listings listings = {0};
  if (!choose_target(&session->arguments, form, diag)) {
    return false;
  }
  if (form->stage == IRC_EMIT_NOTHING) {
    session->arguments.options.compile_ceilings = NULL; // the file has to hold them
  }
  irc_compiler *compiler = irc_session_compiler(session);
  compiler->listing = (irc_listing){form->stage, keep_listing, &listings};
  bool ok = irc_session_compile(session, compiler, diag);
  irc_compiler_free(compiler);
  irc_console_clear(session->arguments.console);
  if (ok && form->stage == IRC_EMIT_NOTHING) {
    ok = irc_executable_save(session->executable, path != NULL ? path : "-", diag);
  } else if (ok && form->extension != NULL && !is_standard_output(path)) {
    ok = write_each(&listings, path, form->extension, diag);
  } else if (ok) {
    ok = irc_file_write(path != NULL ? path : "-", listings.code.items, listings.code.count, diag);
  }
  free(listings.names.items);
  free(listings.code.items);
  irc_arena_free(&listings.arena);
  return ok;
}

static bool emit_ir(irc_session *session, irc_diag *diag) {
  const irc_arguments *arguments = &session->arguments;
  irc_compiler *compiler = irc_session_compiler(session);
  irc_module *module = irc_session_read_model(session, compiler, diag);
  bool ok = module != NULL && irc_compiler_run_passes(compiler, module, diag);
  irc_compiler_free(compiler);
  if (ok && is_standard_output(arguments->output)) {
    irc_text text = {0};
    ok = irc_print(module, &text, diag) && irc_console_print(arguments->console, &text, diag);
    irc_text_free(&text);
  } else if (ok) {
    ok = irc_print_to_file(module, arguments->output, diag);
  }
  irc_module_free(module);
  return ok;
}

bool irc_command_emit(const irc_arguments *arguments, irc_diag *diag) {
  irc_session session;
  bool ok = irc_session_begin(&session, arguments->models[0], arguments, diag) &&
            (arguments->form == IRC_FORM_IR ? emit_ir : emit_stage)(&session, diag);
  irc_session_close(&session);
  return ok;
}
