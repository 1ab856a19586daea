title: MNIST-1D, reproduced
folder: reproduction-mnist1d
text:
  - >-
    The paper is Greydanus and Kobak's "Scaling down deep learning with MNIST-1D". Its rows are 40 numbers: the stroke
    of a digit, shifted, stretched and buried in noise. They are made by the authors' own generator.

parts:
  - experiment: mnist1d
    quick: [seeds=4]
    title: Three networks, on plain and shuffled rows
    source: Greydanus and Kobak's table
    text:
      - >-
        A linear model, a residual MLP and a CNN each take {steps} Adam steps on 4,000 rows, and are tested on 1,000.
        In the shuffled set, the 40 positions of every row are mixed in the same way, so neighbours are no longer
        neighbours. We run {seeds}, and score the last step. The paper gives one number for each. For the MLP, that is
        above what the authors' own notebook ends at. Their GRU is left out here.
    tables:
      accuracy:
        caption: Test accuracy
        heading: rows
        quantity: test_accuracy
        along: net
        axis: network
        columns: [linear, mnist1d_mlp, mnist1d_cnn]
        decimals: 3
        plots:
          accuracy: {caption: Test accuracy at the last step., y: test accuracy}
        rows:
          plain:
            where: {data: mnist1d}
            sources:
              published: [.32, .68, .94]
              the authors' notebook, at its last step: [.315, .651, .923]
              PyTorch 2.13, lowest of five seeds: [.313, .634, .921]
              PyTorch 2.13, highest of five seeds: [.314, .667, .940]
          shuffled:
            where: {data: mnist1d_shuffled}
            sources: {published: [.32, .68, .56]}
    claims:
      - text: The CNN beats the MLP, and the MLP beats the linear model.
        tests:
          - {test: better, table: accuracy, cell: [plain, mnist1d_cnn], than: [plain, mnist1d_mlp]}
          - {test: better, table: accuracy, cell: [plain, mnist1d_mlp], than: [plain, linear]}
      - text: The CNN owes its lead to the order of the positions. Shuffled, it falls behind the MLP.
        tests:
          - {test: better, table: accuracy, cell: [plain, mnist1d_cnn], than: [shuffled, mnist1d_cnn]}
          - {test: better, table: accuracy, cell: [shuffled, mnist1d_mlp], than: [shuffled, mnist1d_cnn]}
      - text: This set-up gives the table's six accuracies (to within 0.03, about the spread of PyTorch's seeds).
        tests:
          - {test: near, table: accuracy, row: plain, columns: [linear], within: .03}
          - {test: near, table: accuracy, row: plain, columns: [mnist1d_mlp], within: .03}
          - {test: near, table: accuracy, row: plain, columns: [mnist1d_cnn], within: .03}
          - {test: near, table: accuracy, row: shuffled, columns: [linear], within: .03}
          - {test: near, table: accuracy, row: shuffled, columns: [mnist1d_mlp], within: .03}
          - {test: near, table: accuracy, row: shuffled, columns: [mnist1d_cnn], within: .03}
      - text: It gives what PyTorch gives (to within 0.015 of the range of five seeds).
        tests:
          - {test: between, table: accuracy, cell: [plain, linear], low: .298, high: .329}
          - {test: between, table: accuracy, cell: [plain, mnist1d_mlp], low: .619, high: .682}
          - {test: between, table: accuracy, cell: [plain, mnist1d_cnn], low: .906, high: .955}

  - experiment: double_descent
    quick: ["hidden=2,7,16,47,104", seeds=3]
    title: Double descent
    source: Greydanus and Kobak's notebook
    text:
      - >-
        Two hidden layers of one width learn 4,000 rows for 500 epochs, and are tested on 12,000. With label noise,
        15% of the training labels are drawn anew. The training error is that of the last epoch's batches, against the
        labels that training sees. We run {seeds}, each with noise of its own; the notebook ran one.
    tables:
      double_descent:
        caption: Error
        heading: error
        along: hidden
        axis: width
        columns: [2, 3, 4, 5, 7, 9, 12, 16, 21, 27, 36, 47, 61, 80, 104, 135, 177, 230, 300]
        decimals: 3
        plots:
          double_descent: {caption: Test and training error against the hidden layers' width., y: error, log: x}
        rows:
          test, 15% label noise:
            quantity: test_error
            where: {label_noise: .15}
            panel: 15% label noise
            sources: {published: {16: .472, 47: .541, 300: .455}}
          training, 15% label noise: {quantity: train_error, where: {label_noise: .15}, panel: 15% label noise}
          test, clean labels: {quantity: test_error, where: {label_noise: 0}, panel: clean labels}
          training, clean labels: {quantity: train_error, where: {label_noise: 0}, panel: clean labels}
    claims:
      - text: With label noise, the test error falls, rises to a peak, and falls again as the network widens.
        tests:
          - {test: better, table: double_descent, cell: ["test, 15% label noise", 16], than: ["test, 15% label noise", 2]}
          - {test: better, table: double_descent, cell: ["test, 15% label noise", 16], than: ["test, 15% label noise", 47]}
          - {test: better, table: double_descent, cell: ["test, 15% label noise", 300], than: ["test, 15% label noise", 47]}
      - text: This set-up gives the published test errors at widths 16, 47 and 300 (to within 0.03).
        tests:
          - {test: near, table: double_descent, row: "test, 15% label noise", columns: [16], within: .03}
          - {test: near, table: double_descent, row: "test, 15% label noise", columns: [47], within: .03}
          - {test: near, table: double_descent, row: "test, 15% label noise", columns: [300], within: .03}
      - text: Without label noise, there is no clear peak (a rise of at most 0.02; with noise, 0.069 is published).
        tests:
          - {test: no_peak, table: double_descent, row: "test, clean labels", rise: .02}
