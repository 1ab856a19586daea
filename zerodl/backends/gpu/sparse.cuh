// Products for a left factor that is mostly zeros, such as pixels. A warp loads 32 of its values,
// votes on which are not zero, and reads only those rows of the right factor.

constexpr int WARP = 32;
#ifndef PREFETCH
#define PREFETCH(address) asm volatile("prefetch.L2 [%0];" ::"l"(address))
#endif

// Takes the highest lane out of a vote.
INLINE int next_lane(unsigned& vote) {
  int lane = 31 - __clz(vote);
  vote ^= 1u << lane;
  return lane;
}

// One row of the output for each block, with the warps sharing its long sum. For few runs, where
// latency counts: it joins the kernel of the ops around it, and keeps several loads in flight.
template <int THREADS, class A, class B, int W, class Formula>
INLINE void row_product(float* m) {
  constexpr int warps = THREADS / WARP, groups = (B::cols + W - 1) / W, V = (groups + WARP - 1) / WARP;
  constexpr int AT_ONCE = V > 2 ? 4 : 8;
  __shared__ Floats<W> parts[warps][groups];
  int i = blockIdx.x, lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  if (i >= A::rows) return;
  Floats<W> sums[V] = {};
  auto value_at = [&](int p) { return p + lane < A::cols ? A::at(m, i, p + lane) : 0; };
  float next = value_at(warp * WARP);
  for (int first = warp * WARP; first < A::cols; first += THREADS) {
    float own = next;
    next = value_at(first + THREADS);
    for (unsigned vote = __ballot_sync(~0u, own != 0); vote;) {
      float a[AT_ONCE] = {};
      Floats<W> b[AT_ONCE][V] = {};
      UNROLLED for (int u = 0; u < AT_ONCE; u++) {
        bool any = vote;
        int p = any ? next_lane(vote) : 0;
        a[u] = __shfl_sync(~0u, own, p);
        UNROLLED for (int v = 0; v < V; v++)
          if (any && v * WARP + lane < groups) b[u][v] = B::template run<W>(m, first + p, (v * WARP + lane) * W);
      }
      UNROLLED for (int u = 0; u < AT_ONCE; u++)
        UNROLLED for (int e = 0; e < V * W; e++) sums[e / W].v[e % W] += a[u] * b[u][e / W].v[e % W];
    }
  }
  UNROLLED for (int v = 0; v < V; v++)
    if (v * WARP + lane < groups) parts[warp][v * WARP + lane] = sums[v];
  __syncthreads();
  for (int j = threadIdx.x; j < B::cols; j += THREADS) {
    Floats<1> total = {};
    UNROLLED for (int w = 0; w < warps; w++) total.v[0] += parts[w][j / W].v[j % W];
    Formula::apply(m, i, j, total);
  }
}

// A panel of 32 * W columns for each block, and H rows for each warp. For many runs, where traffic
// counts: DEPTH rows of B wait in shared memory for all warps.
template <int THREADS, class Out, class A, class B, int W, int H, class Formula>
INLINE void panel_product(float* m) {
  constexpr int across = WARP * W / 4, panels = (B::cols + WARP * W - 1) / (WARP * W);
  constexpr int DEPTH = 64, HELD = (DEPTH * across + THREADS - 1) / THREADS, VOTES = DEPTH / WARP, AT_ONCE = 4;
  struct alignas(8) Term { int place; float a; };
  struct alignas(16) Terms { Term term[AT_ONCE]; };
  __shared__ Floats<4> stage[DEPTH * across];
  __shared__ Terms lists[THREADS / WARP][DEPTH / AT_ONCE + 1];
  int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, left = blockIdx.x % panels * WARP * W;
  int i = (blockIdx.x / panels * (THREADS / WARP) + warp) * H, j = left + lane * W;
  Floats<W> sums[H] = {};
  bool any = false, inside = i < A::rows && j < B::cols;

#pragma unroll 1
  for (int first = 0; first < A::cols; first += DEPTH) {
    // Loads start before the barrier, while slower warps still work on the stage.
    Floats<4> held[HELD] = {};
    float own[VOTES][H][1] = {};
    UNROLLED for (int n = 0; n < HELD; n++) {
      int e = n * THREADS + threadIdx.x, p = first + e / across, column = left + e % across * 4;
      if (e < DEPTH * across && p < B::rows && column < B::cols) held[n] = B::template run<4>(m, p, column);
    }
    UNROLLED for (int q = 0; q < VOTES; q++)
      if (i < A::rows && first + q * WARP + lane < A::cols) A::read(m, i, first + q * WARP + lane, own[q]);
    __syncthreads();
    UNROLLED for (int n = 0; n < HELD; n++)
      if (n * THREADS + threadIdx.x < DEPTH * across) stage[n * THREADS + threadIdx.x] = held[n];
    __syncthreads();
    UNROLLED for (int r = 0; r < H; r++) {
      // List the row's non-zeros, padded with zeros, so that the loop below has loads to overlap.
      Term* list = (Term*)lists[warp];
      int count = 0;
      UNROLLED for (int q = 0; q < VOTES; q++) {
        float a = own[q][r][0];
        unsigned vote = __ballot_sync(~0u, a != 0);
        if (a != 0) list[count + __popc(vote & ((1u << lane) - 1))] = {(q * WARP + lane) * WARP * W * 4, a};
        count += __popc(vote);
      }
      if (!count) continue;
      if (lane < AT_ONCE) list[count + lane] = {0, 0};
      if (Formula::ignores_zero && inside && i + r < A::rows) PREFETCH(&Out::at(m, i + r, j));
      any = true;
      __syncwarp();
#pragma unroll 1
      for (int at = 0; at * AT_ONCE < count; at++) {
        Terms terms = lists[warp][at];
        UNROLLED for (int u = 0; u < AT_ONCE; u++) {
          Floats<W> b = *(Floats<W>*)((char*)stage + lane * W * 4 + terms.term[u].place);
          UNROLLED for (int w = 0; w < W; w++) sums[r].v[w] += terms.term[u].a * b.v[w];
        }
      }
      __syncwarp();
    }
  }
  if (!inside || (Formula::ignores_zero && !any)) return;
  UNROLLED for (int r = 0; r < H; r++)
    if (A::rows % H == 0 || i + r < A::rows) Formula::apply(m, i + r, j, sums[r]);
}
