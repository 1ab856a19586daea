title: Two convolutional networks, reproduced
folder: reproduction-convnets
text:
  - >-
    The book is Koki Saitoh's "Deep Learning from Scratch" (『ゼロから作るDeep Learning』). The set-ups are those of its
    code, and the accuracies are the book's as its readers quote them. Both networks learn MNIST (LeCun, Cortes and
    Burges) by Adam, in batches of 100, for 20 epochs.

parts:
  - experiment: simple_convnet
    quick: [seeds=1]
    title: "Chapter 7: one convolution"
    source: Saitoh, chapter 7
    text:
      - >-
        30 filters of 5 × 5, ReLU, max pooling and 100 units, from weights with a deviation of 0.01.
        We run {seeds} for {steps} steps.
    tables:
      chapter_7:
        caption: Accuracy
        heading: set
        along: epoch
        columns: &epochs [1, 2, 5, 10, 15, 20]
        decimals: 4
        plots:
          chapter_7: {caption: Accuracy on the whole training and test sets., y: accuracy}
        rows:
          training: {quantity: full_train_accuracy, sources: {published: {20: .9982}}}
          test: {quantity: test_accuracy, sources: {published: {20: .9896}}}
    claims:
      - text: One convolution reaches 98.8% on the test rows, beyond the luck of the seeds.
        tests:
          - {test: between, table: chapter_7, cell: [test, 20], low: .988, high: 1}
      - text: One convolution gives the published accuracies (our medians, to within 0.002).
        tests:
          - {test: near, table: chapter_7, row: test, within: .002}
          - {test: near, table: chapter_7, row: training, within: .002}

  - experiment: deep_convnet
    quick: [epochs=1, seeds=1]
    title: "Chapter 8: six convolutions"
    source: Saitoh, chapter 8
    text:
      - >-
        3 × 3 convolutions of 16, 16, 32, 32, 64 and 64 channels, with max pooling after each pair, then 50 units,
        from He's weights. Half of the units and of the scores are dropped in training. The book scales them down in
        testing, and zerodl scales the others up in training. We run {seeds} for {steps} steps.
    tables:
      chapter_8:
        caption: Accuracy
        heading: set
        along: epoch
        columns: *epochs
        decimals: 4
        plots:
          chapter_8: {caption: Accuracy on the test set., y: accuracy}
        rows:
          test: {quantity: test_accuracy, sources: {published: {20: .9938}}}
    claims:
      - text: Six convolutions give the published accuracy (our median, to within 0.002).
        tests:
          - {test: near, table: chapter_8, row: test, within: .002}
      - text: Six convolutions reach 99.2% on the test rows, beyond the luck of the seeds.
        tests:
          - {test: between, table: chapter_8, cell: [test, 20], low: .992, high: 1}
