// The primitives for thread blocks. Shapes and tile sizes are template constants, chosen in tiling.py.
// A block owns a slice of each output's rows. Rows are padded to a multiple of 4 floats.

#define INLINE static __device__ __forceinline__
#define UNROLLED _Pragma("unroll")

template <int W>
struct alignas(4 * W) Floats {
  float v[W];
};

template <int AT, int ROWS, int COLS, int DOWN, int RIGHT>
struct View {
  static constexpr int rows = ROWS, cols = COLS;
  INLINE float& at(float* m, int i, int j) { return m[AT + i * DOWN + j * RIGHT]; }
  template <int W> INLINE Floats<W>& run(float* m, int i, int j) { return (Floats<W>&)at(m, i, j); }

  // Reads along whichever direction is contiguous. Past the edge it gives values that nobody uses.
  template <int R, int C>
  INLINE void read(float* m, int i, int j, float (&block)[R][C]) {
    if constexpr (RIGHT == 1) {
      UNROLLED for (int r = 0; r < R; r++) {
        Floats<C> line = run<C>(m, ROWS % R && i + r >= ROWS ? i : i + r, j);
        UNROLLED for (int c = 0; c < C; c++) block[r][c] = line.v[c];
      }
    } else {
      UNROLLED for (int c = 0; c < C; c++) {
        Floats<R> line = run<R>(m, i, COLS % C && j + c >= COLS ? j : j + c);
        UNROLLED for (int r = 0; r < R; r++) block[r][c] = line.v[r];
      }
    }
  }
};

// One op's threads. It starts at thread FIRST, so that small independent ops get different warps.
template <int THREADS, int SHARE, int FIRST>
struct Team {
  INLINE int thread() { return (threadIdx.x + THREADS - FIRST) % THREADS; }
  template <int ROWS> INLINE int top() { return SHARE >= ROWS ? 0 : blockIdx.x * SHARE; }

  // Calls f(i, j, live) for each H x W tile of this block's rows, on SPLIT neighbouring threads at once.
  // Whole warps make the call, live or not, so that f may shuffle.
  template <int ROWS, int COLS, int H, int W, int SPLIT, class F>
  INLINE void tiles(F f) {
    constexpr int across = (COLS + W - 1) / W, count = (SHARE + H - 1) / H * across, step = THREADS / SPLIT;
    if (SHARE >= ROWS && blockIdx.x) return;
#pragma unroll 2
    for (int base = 0; base < count; base += step) {
      if (count % step && base + thread() / 32 * 32 / SPLIT >= count) break;
      unsigned tile = base + thread() / SPLIT;
      int i = top<ROWS>() + tile / across * H;
      f(i, tile % across * W, (count % step == 0 || tile < count) && (SHARE >= ROWS || i < ROWS));
    }
  }

  template <int ROWS, int COLS, int W, class Formula>
  INLINE void map(float* m) {
    tiles<ROWS, COLS, 1, W, 1>([&](int i, int j, bool live) {
      if (live) Formula::apply(m, i, j, Floats<W>{});
    });
  }

  // sums += DEPTH steps of the product from p on. Says whether any of A's values was not zero.
  template <class A, class B, int DEPTH, bool SKIP, int H, int W>
  INLINE bool accumulate(float* m, int i, int j, int p, Floats<W> (&sums)[H]) {
    float a[H][DEPTH], b[DEPTH][W];
    A::read(m, i, p, a);
    bool any = !SKIP;
    UNROLLED for (int e = 0; e < H * DEPTH; e++) any |= a[e / DEPTH][e % DEPTH] != 0;
    if (!any) return false;
    B::read(m, p, j, b);
    UNROLLED for (int d = 0; d < DEPTH; d++)
      UNROLLED for (int e = 0; e < H * W; e++) sums[e / W].v[e % W] += a[e / W][d] * b[d][e % W];
    return true;
  }

  // Hands each run of W sums to Formula, which stores it or whatever follows from it.
  // SPLIT threads share a tile's sum. SKIP passes over zeros of A, such as most pixels.
  template <class A, class B, int H, int W, int DEPTH, int SPLIT, bool SKIP, class Formula>
  INLINE void product(float* m) {
    constexpr int whole = A::cols / DEPTH * DEPTH;
    tiles<A::rows, B::cols, H, W, SPLIT>([&](int i, int j, bool live) {
      Floats<W> sums[H] = {};
      int lane = thread() % SPLIT;
      bool any = false;
      if (live) {
#pragma unroll 8
        for (int p = 0; p < whole; p += SPLIT * DEPTH)
          if (whole % (SPLIT * DEPTH) == 0 || p + lane * DEPTH < whole)
            any |= accumulate<A, B, DEPTH, SKIP>(m, i, j, p + lane * DEPTH, sums);
        UNROLLED for (int p = whole; p < A::cols; p += SPLIT)
          if (p + lane < A::cols) any |= accumulate<A, B, 1, SKIP>(m, i, j, p + lane, sums);
      }
      UNROLLED for (int d = SPLIT / 2; d; d /= 2)
        UNROLLED for (int e = 0; e < H * W; e++) sums[e / W].v[e % W] += __shfl_xor_sync(~0u, sums[e / W].v[e % W], d);
      if (SKIP && SPLIT == 1 && Formula::ignores_zero && !any) return;
      UNROLLED for (int r = 0; r < H; r++)
        if (live && lane == r % SPLIT && (A::rows % H == 0 || i + r < A::rows)) Formula::apply(m, i + r, j, sums[r]);
    });
  }

  // COUNT columns of X, from column FROM on, go to column TO of Out.
  template <class Out, class X, int FROM, int COUNT, int TO>
  INLINE void copy(float* m) {
    tiles<X::rows, COUNT, 1, 1, 1>([&](int i, int j, bool live) {
      if (live) Out::at(m, i, TO + j) = X::at(m, i, FROM + j);
    });
  }

  // Combines each row's numbers by f, for which `none` changes nothing. SPLIT threads share a row.
  template <class Out, class X, int SPLIT, class F>
  INLINE void along_rows(float* m, float none, F f) {
    tiles<X::rows, 1, 1, 1, SPLIT>([&](int i, int, bool live) {
      int lane = thread() % SPLIT, end = live ? X::cols : 0;
      float result = none;
      for (int j = lane; j < end; j += SPLIT) result = f(result, X::at(m, i, j));
      UNROLLED for (int d = SPLIT / 2; d; d /= 2) result = f(result, __shfl_xor_sync(~0u, result, d));
      if (live && lane == 0) Out::at(m, i, 0) = result;
    });
  }

  template <class Out, class X, int SPLIT>
  INLINE void row_sums(float* m) {
    along_rows<Out, X, SPLIT>(m, 0, [](float a, float b) { return a + b; });
  }

  // Like NumPy's, this maximum passes NaN on.
  template <class Out, class X, int SPLIT>
  INLINE void row_max(float* m) {
    along_rows<Out, X, SPLIT>(m, __uint_as_float(0xff800000), [](float a, float b) { return b > a || b != b ? b : a; });
  }

  // SPLIT threads share a row.
  template <class Dz, class Loss, class Hit, class Z, class Label, int SPLIT>
  INLINE void softmax_loss(float* m) {
    tiles<Z::rows, 1, 1, 1, SPLIT>([&](int i, int, bool live) {
      int lane = thread() % SPLIT, end = live ? Z::cols : 0, best = Z::cols, label = live ? Label::at(m, i, 0) : 0;
      float top = __uint_as_float(0xff800000), total = 0;
      for (int j = lane; j < Z::cols; j += SPLIT)
        if (j < end && Z::at(m, i, j) > top) top = Z::at(m, i, j), best = j;
      UNROLLED for (int d = SPLIT / 2; d; d /= 2) {
        float other = __shfl_xor_sync(~0u, top, d);
        int place = __shfl_xor_sync(~0u, best, d);
        if (other > top || (other == top && place < best)) top = other, best = place;
      }
      for (int j = lane; j < Z::cols; j += SPLIT)
        if (j < end) total += expf(Z::at(m, i, j) - top);
      UNROLLED for (int d = SPLIT / 2; d; d /= 2) total += __shfl_xor_sync(~0u, total, d);
      if (!live) return;
      float inverse = 1 / total, loss = label < 0 ? 0 : logf(total) + (top - Z::at(m, i, label));
      for (int j = lane; j < Z::cols; j += SPLIT)
        Dz::at(m, i, j) = (expf(Z::at(m, i, j) - top) * inverse - (j == label)) * (1.0f / Z::rows);
      if (lane == 0) Loss::at(m, i, 0) = loss, Hit::at(m, i, 0) = best == label;
    });
  }

  // The pick -1 is a filler row.
  template <class X, class Label, int W>
  INLINE void gather(float* m, const float* data, const float* labels, const int* picks) {
    tiles<X::rows, X::cols, 1, W, 1>([&](int i, int j, bool live) {
      if (!live) return;
      int pick = picks[i];
      X::template run<W>(m, i, j) = (const Floats<W>&)data[(size_t)(pick < 0 ? 0 : pick) * X::cols + j];
      if (j == 0)
        for (int c = 0; c < Label::cols; c++) Label::at(m, i, c) = pick < 0 ? -1 : labels[(size_t)pick * Label::cols + c];
    });
  }
};

// The gather of a resident kernel. Global memory is a third of a step away, twice over, so each thread
// holds its part of the next batch in registers, and the row numbers of the batch after that.
template <int THREADS, class X, class Label>
struct Feed {
  static constexpr int cells = X::rows * X::cols, N = (cells + THREADS - 1) / THREADS;
  int pick[N];
  float value[N], label[N][Label::cols];

  template <class F>
  INLINE void each(F f) {
    UNROLLED for (int n = 0; n < N; n++) {
      unsigned cell = n * THREADS + threadIdx.x;
      if (cell < cells) f(n, cell / X::cols, cell % X::cols);
    }
  }
  __device__ __forceinline__ void ask(const int* picks) {
    each([&](int n, int i, int) { pick[n] = picks[i]; });
  }
  __device__ __forceinline__ void fetch(const float* data, const float* labels) {
    each([&](int n, int, int j) {
      value[n] = data[(size_t)(pick[n] < 0 ? 0 : pick[n]) * X::cols + j];
      UNROLLED for (int c = 0; c < Label::cols; c++) {
        label[n][c] = -1;
        if (j == 0 && pick[n] >= 0) label[n][c] = labels[(size_t)pick[n] * Label::cols + c];
      }
    });
  }
  __device__ __forceinline__ void deliver(float* m) {
    each([&](int n, int i, int j) {
      X::at(m, i, j) = value[n];
      UNROLLED for (int c = 0; c < Label::cols; c++)
        if (j == 0) Label::at(m, i, c) = label[n][c];
    });
  }
};
