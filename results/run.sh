#!/usr/bin/env bash
# Makes the runs that this folder records, one after the other: results/run.sh WORKDIR [NAME...]
# The same command continues where it was stopped. The data sets are read from $JCIL_DATA_DIR.
set -euo pipefail
workdir=${1:?Give a folder for the runs.}
wanted=" ${*:2} "

run() {
  local name=$1 config=$2 settings=("${@:3}")
  [[ $wanted == "  " || $wanted == *" $name "* ]] || return 0
  jcil train --config "$config" --workdir "$workdir/$name" "${settings[@]/#/--config.}"
}

short_recipe=(train.batch_size=256 train.muon_ratio=0.2 method.scale=8 method.consistency=0 method.polish=0)

run lo2ln_cch5000 lo2ln_cch5000
run lo2ln_cch5000_order2 lo2ln_cch5000 scenario.class_order=1,5,6,0,3,2,4,7
run lo2ln_cch5000_order3 lo2ln_cch5000 scenario.class_order=1,4,5,7,2,3,6,0
run fact_cifar100 fact_cifar100
run co2l_rmnist co2l_rmnist
run co2l_cifar10 co2l_cifar10
run lo2ln_ham10000 lo2ln_ham10000
run multilayer_cifar100 multilayer_cifar100
run multilayer_cifar100_short multilayer_cifar100 train.base_epochs=200 "${short_recipe[@]}"
run multilayer_cifar100_shortest multilayer_cifar100 train.base_epochs=100 "${short_recipe[@]}"
run drift_cifar10 drift_cifar10
run drift_cifar10_short drift_cifar10 train.base_epochs=25 train.epochs=10
one_pass=(data.crop_fraction=1)  # With JCIL_FEATURE_CACHE set, these three embed each image once between them.
run simplecil_cifar100_vit simplecil_cifar100_vit "${one_pass[@]}"
run simplecil_cifar100_vit_ridge simplecil_cifar100_vit "${one_pass[@]}" head.name=ridge
run simplecil_cifar100_vit_random simplecil_cifar100_vit "${one_pass[@]}" head.name=ridge head.random_features=10000
run ranpac_cifar100_vit ranpac_cifar100_vit
run er_cifar10 er_cifar10
run derpp_cifar10 derpp_cifar10
run icarl_cifar10 icarl_cifar10
for method in simplecil aper ranpac fecam ease l2p coda_prompt lwf ewc wa der podnet ucir; do
  run ${method}_digits ${method}_digits
done
run fact_mini_imagenet_short fact_mini_imagenet train.base_epochs=4
run multilayer_mini_imagenet_short multilayer_mini_imagenet train.base_epochs=3
