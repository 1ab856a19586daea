title: Two articles, reproduced
folder: reproduction
text:
  - >-
    Both articles are in Japanese, on Qiita. Article A is tky823's "Implementing a neural network in C (7): online
    learning and initial weights" (「C言語でニューラルネットワークの実装（７）〜オンライン学習と重みの初期値〜」, 2019).
    Article B is masatoi's "Deep learning from scratch in Common Lisp (2): learning by backpropagation"
    (「Common Lispでゼロから作るディープラーニング （2）誤差逆伝搬法での学習」). It follows chapter 5 of Koki Saitoh's
    "Deep Learning from Scratch" (『ゼロから作るDeep Learning』), which is "the book" below.

parts:
  - experiment: initializers
    overrides: [seeds=256]  # He and N(0, 1) differ too little in training loss for 30 seeds to tell.
    title: "Article A: initial weights"
    source: article A, by tky823
    text:
      - >-
        A 25-16-16-3 ReLU network learns noisy 5 × 5 digits, one row at a time, from four kinds of initial weights:
        zero, normal, which is N(0, 1), Xavier's and He's. The article ran one seed with 100 validation rows.
        We run {seeds} with 10,000.
      - >-
        Why the article's losses are higher: its C program truncates pixels to integers in the first layer's gradient,
        so that layer barely learns. It also draws biases like weights, never updates them, and adds the output bias
        twice. zerodl copies none of these faults. The article's 1.098632 for zero weights is ln 3 summed in float32;
        ours is a little above ln 3 because our biases are trained, and follow the noise of single rows.
    tables:
      a_train_loss:
        caption: Training loss
        heading: init
        quantity: train_loss
        along: epoch
        columns: &epochs [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
        plots:
          a_train_loss: {caption: Training loss by epoch., y: training loss, log: y}
        rows:
          zero:
            where: {init: zero}
            sources:
              published: [1.098632, 1.098632, 1.098632, 1.098632, 1.098632, 1.098632, 1.098632, 1.098632, 1.098632, 1.098632]
          normal:
            where: {init: normal}
            sources:
              published: [.079727, .005166, .002577, .001700, .001214, .000913, .001176, .000569, .000585, .000389]
          xavier:
            where: {init: xavier}
            sources:
              published: [.218468, .010028, .004400, .003137, .002299, .001913, .001511, .001390, .001580, .001376]
          he:
            where: {init: he}
            sources:
              published: [.133434, .006149, .003145, .002188, .001735, .001430, .001162, .001124, .000976, .000909]
      a_train_accuracy:
        caption: Training accuracy
        heading: init
        quantity: train_accuracy
        along: epoch
        columns: *epochs
        decimals: 4
        rows:
          zero:
            where: {init: zero}
            sources: {published: {1: .3270}}
          normal:
            where: {init: normal}
            sources: {published: [.9804, .9987, .9992, .9996, .9996, .9998, .9996, 1, .9999, 1]}
          xavier:
            where: {init: xavier}
            sources: {published: [.9298, 1, 1, .9998, .9999, 1, 1, 1, .9997, 1]}
          he:
            where: {init: he}
            sources: {published: [.9627, 1, 1, 1, 1, 1, 1, 1, 1, 1]}
      a_val_loss:
        caption: Validation loss
        heading: init
        quantity: val_loss
        along: epoch
        columns: *epochs
        plots:
          a_val_loss: {caption: Validation loss by epoch., y: validation loss, log: y}
        rows:
          zero:
            where: {init: zero}
            sources:
              published: [1.098612, 1.098612, 1.098612, 1.098612, 1.098612, 1.098612, 1.098612, 1.098612, 1.098612, 1.098612]
          normal:
            where: {init: normal}
            sources:
              published: [.008549, .003296, .020563, .004929, .007826, .003033, .014369, .001654, .002254, .023113]
          xavier:
            where: {init: xavier}
            sources:
              published: [.022734, .008422, .009911, .005245, .008034, .010766, .006474, .006924, .025030, .011759]
          he:
            where: {init: he}
            sources:
              published: [.017629, .008206, .009696, .004760, .004867, .007516, .004260, .003675, .006329, .004800]
      a_test_accuracy:
        caption: Test accuracy
        heading: measure
        along: init
        columns: &inits [zero, normal, xavier, he]
        decimals: 4
        rows:
          test accuracy:
            quantity: test_accuracy
            sources: {published: [.33, 1, 1, 1]}
      a_epochs_to_full_accuracy:
        caption: Epochs until the training accuracy is 1 (11 means never)
        heading: measure
        along: init
        columns: *inits
        decimals: 0
        rows:
          epochs:
            quantity: epochs_to_full_training_accuracy
            sources: {published: {normal: 8, xavier: 2, he: 2}}
    claims:
      - text: Zero weights do not learn (accuracy stays below 0.4).
        tests:
          - {test: between, table: a_test_accuracy, cell: [test accuracy, zero], low: 0, high: .4}
      - text: Each random initializer learns the task (to 0.99).
        tests:
          - {test: between, table: a_test_accuracy, cell: [test accuracy, normal], low: .99, high: 1}
          - {test: between, table: a_test_accuracy, cell: [test accuracy, xavier], low: .99, high: 1}
          - {test: between, table: a_test_accuracy, cell: [test accuracy, he], low: .99, high: 1}
      - text: He converges faster than N(0, 1).
        tests:
          - {test: better, table: a_train_loss, cell: [he, 1], than: [normal, 1]}
          - {test: better, table: a_train_loss, cell: [he, 10], than: [normal, 10]}
          - {test: better, table: a_val_loss, cell: [he, 10], than: [normal, 10]}
          - {test: better, table: a_epochs_to_full_accuracy, cell: [epochs, he], than: [epochs, normal]}

  - experiment: modes
    overrides: [lr=0.01, epochs=10, timing=true]  # The article gives both modes one rate.
    quick: [seeds=10]
    title: "Article A: online against mini-batch"
    source: article A, by tky823
    with_answer: true
    text:
      - >-
        The same series also trains on mini-batches of 32 rows. At one learning rate they make 32 times fewer updates
        in an epoch, but an epoch takes less time. One rate for both, as here, favours online training;
        "zerodl run experiment=modes" gives each its own.
    tables:
      modes_val_loss:
        caption: Validation loss
        heading: mode
        quantity: val_loss
        along: epoch
        columns: *epochs
        plots:
          modes_val_loss: {caption: Validation loss by epoch., y: validation loss, log: y}
          modes_val_loss_by_time: {caption: Validation loss by time., y: validation loss, log: xy, by_time: true}
        rows:
          online: {where: {mode: online}}
          minibatch: {where: {mode: minibatch}}

  - experiment: mnist_curve
    quick: [steps=6000]
    title: "Article B: learning MNIST"
    source: article B, by masatoi
    text:
      - >-
        A 784-256-10 ReLU network learns MNIST (LeCun, Cortes and Burges) by SGD, in batches of 100. Accuracy is
        measured on the whole sets every 600 steps. We run {seeds} for {steps} steps.
    tables:
      b_accuracy:
        caption: Accuracy
        heading: set
        along: step
        columns: [600, 1200, 1800, 2400, 3000, 3600, 4200, 4800, 5400, 6000]
        decimals: 4
        plots:
          b_accuracy: {caption: Accuracy on the whole training and test sets., y: accuracy, log: x}
        rows:
          training:
            quantity: full_train_accuracy
            sources: {published: [.9099, .9290, .9437, .9512, .9597, .9628, .9680, .9721, .9740, .9772]}
          test:
            quantity: test_accuracy
            sources: {published: [.9152, .9298, .9435, .9494, .9557, .9594, .9642, .9683, .9697, .9712]}
    claims:
      - text: This set-up gives the published accuracies on MNIST (to within 0.006).
        tests:
          - {test: near, table: b_accuracy, row: training, within: .006}
          - {test: near, table: b_accuracy, row: test, within: .006}

  - experiment: backends
    quick: [steps=200]
    title: "Article B: backends"
    source: article B, by masatoi
    text:
      - >-
        The article times a 784-hidden-10 network on a Core i5 and a GTX 750 Ti, so only ratios carry over. Our
        textbook baseline (float64 NumPy, new arrays at each step) stands for the book's code, NumPy for its Lisp on
        OpenBLAS, and CuPy for its Lisp on cuBLAS. Each run is timed alone, on one core, for {steps} steps.
    tables:
      b_backends:
        caption: Seconds for 10,000 steps
        heading: backend
        quantity: seconds_for_10000_steps
        along: hidden
        axis: hidden width
        columns: [50, 256, 512]
        decimals: 2
        plots:
          b_backends:
            caption: Training time by backend. A published time has the colour of the backend that stands for it.
            y: seconds for 10,000 steps
            log: y
        rows:
          textbook:
            where: {engine: textbook}
            alias: the book's code
            sources: {published: [11.773, 42.274, 73.334]}
          NumPy:
            where: {device: cpu, compile: false}
            alias: Lisp on OpenBLAS
            sources: {published: [6.252, 13.12, 27.18]}
          CuPy:
            where: {device: gpu, compile: false}
            alias: Lisp on cuBLAS
            sources: {published: [4.882, 6.709, 8.552]}
          compiled CPU: {where: {device: cpu, compile: true}}
          compiled GPU: {where: {device: gpu, compile: true}}
    claims:
      - text: Float32 layers on buffers allocated once beat the NumPy code of Saitoh's book, on the same BLAS.
        tests:
          - {test: faster, table: b_backends, row: NumPy, than: textbook}
      - text: The GPU leads the CPU, and its lead grows with the hidden size.
        tests:
          - {test: pulls_ahead, table: b_backends, row: CuPy, than: NumPy}
          - {test: pulls_ahead, table: b_backends, row: compiled GPU, than: compiled CPU}
