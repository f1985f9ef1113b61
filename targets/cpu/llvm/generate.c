// Runs LLVM on every kernel, on several threads. Each kernel has a context of its own, so its code
// does not depend on which thread took it.
#include "targets/cpu/llvm/generate.h"

#include "runtime/base/parallel.h"
#include "targets/cpu/llvm/emit.h"
#include "targets/cpu/llvm/link.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <string.h>

// The schedulers have already vectorised and unrolled. What is left is to put variables in
// registers and to tidy the index arithmetic.
static const char pipeline[] = "always-inline,function(sroa,early-cse<memssa>,"
                               "instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm),"
                               "early-cse,adce,simplifycfg),globaldce";

typedef struct {
  const irc_loops *code;
  const char *name;
  irc_text object, listing, error;
} kernel_job;

typedef struct {
  const irc_cpu_machine *machine;
  const irc_compile_options *options;
  kernel_job *jobs;
  kernel_job **queue; // the largest first, so that the threads finish together
  int count;
  pthread_t caller;
} job_list;

static void register_targets(void) {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

static LLVMTargetMachineRef new_target_machine(const irc_cpu_machine *machine) {
  bool x86 = irc_cpu_machine_has(machine, "x86-64");
  // On a Cortex-A53, a 64-bit multiply-add straight after a load or a store can be wrong.
  const char *features = x86 ? "" : "+neon,+fix-cortex-a53-835769";
  return LLVMCreateTargetMachine(LLVMGetTargetFromName(x86 ? "x86-64" : "aarch64"),
                                 x86 ? "x86_64-unknown-linux-gnu" : "aarch64-unknown-linux-gnu",
                                 x86 ? machine->level : "generic", features,
                                 LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
}

// Appends one of LLVM's messages, which may be NULL, and frees it.
static void take_message(irc_text *text, char *message) {
  if (message != NULL) {
    irc_text_add(text, message);
    LLVMDisposeMessage(message);
  }
}

static LLVMModuleRef new_module(LLVMContextRef context, LLVMTargetMachineRef target) {
  LLVMModuleRef module = LLVMModuleCreateWithNameInContext("irc", context);
  char *triple = LLVMGetTargetMachineTriple(target);
  LLVMSetTarget(module, triple);
  LLVMDisposeMessage(triple);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(target);
  LLVMSetModuleDataLayout(module, layout);
  LLVMDisposeTargetData(layout);
  return module;
}

static bool optimise(LLVMModuleRef module, LLVMTargetMachineRef target, irc_text *error) {
  char *complaint = NULL;
  bool broken = LLVMVerifyModule(module, LLVMReturnStatusAction, &complaint);
  take_message(error, complaint);
  if (broken) {
    return false;
  }
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef failure = LLVMRunPasses(module, pipeline, target, options);
  LLVMDisposePassBuilderOptions(options);
  if (failure != NULL) {
    char *message = LLVMGetErrorMessage(failure);
    irc_text_add(error, message);
    LLVMDisposeErrorMessage(message);
  }
  return failure == NULL;
}

// Changes the module.
static void write_code(LLVMModuleRef module, LLVMTargetMachineRef target, LLVMCodeGenFileType form,
                       irc_text *output, irc_text *error) {
  char *complaint = NULL;
  LLVMMemoryBufferRef buffer = NULL;
  if (LLVMTargetMachineEmitToMemoryBuffer(target, module, form, &complaint, &buffer)) {
    take_message(error, complaint);
    return;
  }
  irc_text_append(output, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
  LLVMDisposeMemoryBuffer(buffer);
}

static void compile_kernel(const job_list *list, LLVMTargetMachineRef target, kernel_job *job) {
  irc_emit_stage stage = list->options->listing.stage;
  LLVMContextRef context = LLVMContextCreate();
  LLVMModuleRef module = new_module(context, target);
  irc_emit_kernel(module, list->machine, job->code, job->name);
  if (optimise(module, target, &job->error)) {
    if (stage == IRC_EMIT_LLVM) {
      take_message(&job->listing, LLVMPrintModuleToString(module));
    } else if (stage == IRC_EMIT_ASM) {
      LLVMModuleRef copy = LLVMCloneModule(module);
      write_code(copy, target, LLVMAssemblyFile, &job->listing, &job->error);
      LLVMDisposeModule(copy);
    }
    write_code(module, target, LLVMObjectFile, &job->object, &job->error);
  }
  LLVMDisposeModule(module);
  LLVMContextDispose(context);
}

// A kernel's error is reported when it is linked, so that it is the first kernel's.
static bool take_job(void *context, int index, irc_diag *diag) {
  const job_list *list = context;
  double done = (double)index / list->count;
  if (pthread_equal(pthread_self(), list->caller) &&
      !irc_progress_go_on(&list->options->progress, "generating code", done, diag)) {
    return false;
  }
  LLVMTargetMachineRef target = new_target_machine(list->machine);
  compile_kernel(list, target, list->queue[index]);
  LLVMDisposeTargetMachine(target);
  return true;
}

static int larger_first(const void *a, const void *b) {
  return (*(kernel_job *const *)b)->code->statements.count -
         (*(kernel_job *const *)a)->code->statements.count;
}

static bool link_kernel(const kernel_job *job, const irc_listing *listing, irc_text *block,
                        irc_code *kernel, irc_diag *diag) {
  if (job->object.size == 0) {
    return irc_fail(diag, IRC_UNAVAILABLE, "internal error: %s", irc_text_string(&job->error));
  }
  irc_bytes text = {job->listing.data, job->listing.size};
  if (text.size > 0 && !listing->write(listing->context, job->name, text, diag)) {
    return false;
  }
  return irc_cpu_link(block, (irc_bytes){job->object.data, job->object.size}, kernel, diag);
}

static bool link_all(const job_list *list, irc_executable *executable, irc_diag *diag) {
  irc_text block = {0};
  bool linked = true;
  for (int i = 0; linked && i < list->count; i++) {
    linked = link_kernel(&list->jobs[i], &list->options->listing, &block,
                         &executable->kernels.items[i], diag);
    if (!linked) {
      irc_diag_prefix(diag, "kernel '%s': ", list->jobs[i].name);
    }
  }
  if (linked && block.size > 0) {
    void *code = irc_store_allocate(&executable->store, block.size, diag);
    linked = code != NULL;
    if (linked) {
      executable->code = (irc_bytes){memcpy(code, block.data, block.size), block.size};
    }
  }
  irc_text_free(&block);
  return linked;
}

bool irc_cpu_generate(const irc_cpu_machine *machine, const irc_compile_options *options,
                      irc_loops *const *code, irc_executable *executable, irc_diag *diag) {
  static pthread_once_t registered = PTHREAD_ONCE_INIT; // LLVM's own registry is global
  pthread_once(&registered, register_targets);
  int count = executable->kernels.count;
  job_list list = {machine, options,       IRC_NEW(kernel_job, count), IRC_NEW(kernel_job *, count),
                   count,   pthread_self()};
  for (int i = 0; i < count; i++) {
    list.jobs[i] = (kernel_job){code[i], executable->kernels.items[i].name};
    list.queue[i] = &list.jobs[i];
    if (code[i]->scratch_size > executable->thread_scratch_size) {
      executable->thread_scratch_size = code[i]->scratch_size;
    }
  }
  qsort((void *)list.queue, (size_t)count, sizeof(kernel_job *), larger_first);
  bool linked = irc_parallel_for(count, irc_default_threads(), take_job, &list, diag) &&
                link_all(&list, executable, diag);
  for (int i = 0; i < count; i++) {
    irc_text_free(&list.jobs[i].object);
    irc_text_free(&list.jobs[i].listing);
    irc_text_free(&list.jobs[i].error);
  }
  free(list.jobs);
  free((void *)list.queue);
  executable->features = irc_arena_string(&executable->arena, machine->level_features);
  for (int i = 0; i < executable->kernels.count; i++) {
    const char *extension = irc_emit_extension(machine, code[i]);
    if (extension != NULL && strstr(executable->features, extension) == NULL) {
      executable->features =
          irc_arena_format(&executable->arena, "%s,%s", executable->features, extension);
    }
  }
  executable->machine =
      strcmp(machine->tuning, "generic") == 0
          ? machine->level
          : irc_arena_format(&executable->arena, "%s %s", machine->level, machine->tuning);
  return linked;
}
