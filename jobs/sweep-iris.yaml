# Which penalty suits the three species best? Every setting sees the same five folds. First:
#   bigs import.file datasets/iris.csv iris

stages:
  - proc: Sgd
    input:
      table: iris
    Sgd:
      costFunction: LogRegressionCostFunction
    LogRegressionCostFunction:
      regularization: [0.00001, 0.0001, 0.001, 0.01, 0.1, 1]
      multiclass: [multinomial, ova]
    validation: CrossValidation
    CrossValidation:
      numberOfFolds: 5
    metric: log_loss
