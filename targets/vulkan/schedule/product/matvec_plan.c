// The ways to run a product of few rows on a device.
#include "targets/vulkan/schedule/iterations.h"
#include "targets/vulkan/schedule/panel.h"
#include "targets/vulkan/schedule/product/matvec.h"

#include <math.h>

enum {
  // Registers that a thread's fetches may fill. Lower leaves the memory idle, and higher leaves too
  // few threads.
  MOST_FETCHED_REGISTERS = 112,
  AMPLE_BYTES = 48 << 10, // on their way to one multiprocessor
  FEWEST_COLUMNS = 32,    // with fewer, or less depth, plain weights are better read as rows
  LEAST_DEPTH = 32,
};

bool irc_matvec_describe(const irc_kernel *kernel, irc_matvec *m) {
  irc_axes parallel = irc_kernel_axes(kernel, false);
  *m = (irc_matvec){.depth_axes = irc_kernel_axes(kernel, true)};
  if (kernel->stages.count > IRC_MATVEC_STAGES ||
      (irc_index_sum(&kernel->indices, kernel->store).axes & m->depth_axes)) {
    return false;
  }
  irc_axes prologue_axes = 0;
  for (int stage = 0; stage < kernel->stages.count - (kernel->swap_distance != 0); stage++) {
    irc_matvec_product p = {stage};
    if (!irc_stage_product(kernel, stage, &p.left, &p.weights)) {
      prologue_axes |= irc_node_axes(kernel, kernel->stages.items[stage].input);
      if (m->prologue_count++ < stage) {
        return false;
      }
      continue;
    }
    irc_axes left = irc_node_axes(kernel, p.left) & parallel;
    irc_axes weights = irc_node_axes(kernel, p.weights) & parallel;
    irc_dtype dtype = irc_kernel_node(kernel, p.left)->dtype;
    if (m->product_count == IRC_MOST_PRODUCTS ||
        (m->product_count > 0 && (m->column_axes != (weights & ~left) || dtype != m->dtype ||
                                  m->batch_axes != (weights & left))) ||
        irc_needs_accumulator(kernel, p.weights)) {
      return false;
    }
    m->column_axes = weights & ~left;
    m->batch_axes = weights & left;
    m->row_axes = parallel & ~weights;
    m->dtype = dtype;
    p.along_depth = irc_runs_along_depth(kernel, p.weights, m->column_axes, m->depth_axes) ||
                    irc_natural_lanes(kernel, m->column_axes) == 1;
    m->products[m->product_count++] = p;
  }
  m->rows = irc_kernel_points(kernel, m->row_axes);
  m->columns = irc_kernel_points(kernel, m->column_axes);
  m->depth = irc_kernel_points(kernel, m->depth_axes);
  return m->product_count > 0 && !irc_kernel_varying(kernel) && m->rows <= IRC_MATVEC_ROWS &&
         !(prologue_axes & m->column_axes) && irc_natural_lanes(kernel, m->depth_axes) == 4 &&
         (m->dtype == IRC_F32 || m->dtype == IRC_I32);
}

typedef struct {
  const irc_gpu_job *job;
  irc_matvec m;
  irc_gpu_choices *choices;
  int accesses;     // for one span of four columns, of all the products
  double registers; // that those fill
  double bytes;     // that they read
} planner;

// Returns false if some weights cannot be read in spans of this depth.
static bool measure_span(planner *p, int depth) {
  p->accesses = 0;
  p->registers = p->bytes = 0;
  for (int i = 0; i < p->m.product_count; i++) {
    const irc_packed *packed =
        irc_find_packed(p->job, p->m.products[i].weights, p->m.column_axes, depth);
    if (packed == NULL && depth > 4) {
      return false;
    }
    p->accesses += packed != NULL ? irc_packed_accesses(packed, depth) : 4;
    p->registers += packed != NULL ? irc_packed_registers(p->job, packed, depth) : 16;
    int load = irc_kernel_largest_load(p->job->kernel, p->m.products[i].weights);
    irc_dtype stored = load == IRC_NO_NODE ? IRC_F32 : irc_kernel_node(p->job->kernel, load)->dtype;
    p->bytes += packed != NULL ? 4 * irc_packed_registers(p->job, packed, depth)
                               : 16 * irc_dtype_size(stored);
  }
  return true;
}

// In instructions for each of a multiprocessor's lanes, with waits counted as so many. The
// constants were fitted to the products of a 3B model, in 4 bits, on an H100 and an H200.
static double estimate(const planner *p, const irc_gpu_choice *c, int vectors, int64_t steps) {
  const irc_matvec *m = &p->m;
  const irc_gpu *gpu = p->job->gpu;
  double rows = (double)m->rows;
  double turns = (double)irc_ceil_div(steps, c->unroll);
  double sums = 4.0 * vectors * m->product_count;
  double span = (sums * (c->depth * (2.2 + rows) + 2)) + (6.0 * vectors * p->accesses) +
                (rows * c->depth * (1 + (4 * m->prologue_count)));
  double joins =
      (3 * sums * rows) + (6 * log2(c->cluster) * (m->product_count + m->prologue_count));
  double work = (turns * c->unroll * span) + joins + 12;
  double groups = (double)(irc_ceil_div(m->columns, c->columns) *
                           irc_kernel_points(p->job->kernel, m->batch_axes));
  double each = ceil(groups / gpu->processors);
  if (gpu->software) {
    return work * c->threads * each * (1 + (c->unroll * span / 100));
  }
  double registers = 32 + (p->registers * vectors * c->unroll * (turns > 1 ? 2 : 1)) +
                     (rows * c->depth * (turns > 1 ? 1 : c->unroll));
  double resident = fmax(1, fmin(each, floor(fmin(65536 / registers, 2048) / c->threads)));
  // The longer a span, the more cache lines each of a subgroup's loads of a row touches.
  double lines = 0.3 * (double)(steps * c->depth * c->depth) * rows * (1 + (2 * m->prologue_count));
  double issue = (work + lines) * each * c->threads / 128;
  double waits =
      ceil(each / resident) * (1000 + (turns * (250 + (110 * m->prologue_count))) + (1.7 * work));
  // With too few bytes on their way, the memory waits for the next requests.
  double in_flight = resident * c->threads * vectors * c->unroll * p->bytes;
  double rounds = turns * each / resident;
  double starved = 700 * (rounds - 1) * fmax(0, 1 - (in_flight / AMPLE_BYTES));
  return hypot(issue, waits) + starved + (0.2 * c->unroll * span);
}

static int fewest_vectors(const planner *p) {
  return p->job->kernel->swap_distance > 1 ? 2 : 1;
}

static void offer_unrolls(planner *p, irc_gpu_choice c, int vectors) {
  int64_t spans = p->m.depth / c.depth;
  int64_t steps = irc_ceil_div(spans, c.cluster);
  int owners = (int)irc_power_of_two_above(p->m.rows * vectors);
  if (c.cluster < owners || (c.cluster >= 2 * spans && c.cluster > owners) ||
      steps * (p->m.prologue_count * p->m.rows + 1) > irc_gpu_most_steps(p->job) ||
      c.threads * 48 > p->job->gpu->shared_memory) {
    return;
  }
  for (c.unroll = 1; c.unroll <= irc_min(steps, IRC_MATVEC_UNROLLED); c.unroll++) {
    double registers = p->registers * vectors * c.unroll * (steps > c.unroll ? 2 : 1);
    bool least = vectors == fewest_vectors(p) && c.unroll == 1;
    if (steps % c.unroll == 0 && p->accesses * vectors * c.unroll <= IRC_MATVEC_FETCHED &&
        (least || registers + (double)(p->m.rows * c.depth * c.unroll) <= MOST_FETCHED_REGISTERS)) {
      c.cost = estimate(p, &c, vectors, steps);
      irc_gpu_offer(p->choices, c, "%d columns, %d of %d threads a sum, %dx%d deep", c.columns,
                    c.cluster, c.threads, c.unroll, c.depth);
    }
  }
}

static void offer_clusters(planner *p, irc_gpu_choice c) {
  int fewest = fewest_vectors(p);
  int most = c.along && fewest == 1 ? IRC_MATVEC_VECTORS : fewest;
  for (c.threads = 64; c.threads <= irc_gpu_threads(p->job->gpu, 512); c.threads *= 2) {
    // Across the columns, two neighbouring threads read 32 bytes of f32 together.
    for (int clusters = c.along ? 1 : 2; clusters <= 16; clusters *= 2) {
      c.cluster = c.threads / clusters;
      for (int vectors = fewest; vectors <= most; vectors *= 2) {
        c.columns = 4 * vectors * clusters;
        if ((c.columns < 2 * p->m.columns || vectors == fewest) &&
            (!c.along || clusters == 1 || c.threads <= 128)) {
          offer_unrolls(p, c, vectors);
        }
      }
    }
  }
}

void irc_offer_matvec(const irc_gpu_job *job, irc_gpu_choices *choices) {
  planner p = {job, .choices = choices};
  if (!irc_matvec_describe(job->kernel, &p.m)) {
    return;
  }
  const irc_matvec_product *first = &p.m.products[0];
  bool packed = irc_find_packed(job, first->weights, p.m.column_axes, 4) != NULL;
  bool plain = job->packed_count == 0 && job->kernel->stages.count == 1;
  if (p.m.depth > (int64_t)IRC_LONGEST_SPAN * 1024 * irc_max(p.m.columns / 128, 1) ||
      (plain &&
       (p.m.columns < FEWEST_COLUMNS || p.m.depth < LEAST_DEPTH || p.m.rows == IRC_MATVEC_ROWS))) {
    return;
  }
  irc_gpu_choice choice = {irc_matvec_emit, .along = packed || first->along_depth};
  for (choice.depth = 4; choice.depth <= IRC_LONGEST_SPAN && measure_span(&p, choice.depth);
       choice.depth *= 2) {
    offer_clusters(&p, choice);
  }
}
