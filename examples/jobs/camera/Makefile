# Give PHOTOS=FOLDER, with a few dozen pictures like those that the camera will see.
PHOTOS ?= ../../quickstart
NETWORKS := ../../networks

watch: main.c watch.o
	$(CC) -O2 -o $@ $^ -lm -pthread

watch.o: watch.lam $(NETWORKS)/prepare.lam resnet18-int8.mlir
	lamina compile watch.lam -o $@

resnet18-int8.mlir: $(NETWORKS)/resnet18.safetensors
	lamina quantize $(NETWORKS)/classify.lam $(PHOTOS) --entry resnet18 --preprocess $(NETWORKS)/prepare.lam --convert -o $@

$(NETWORKS)/resnet18.safetensors:
	python $(NETWORKS)/fetch_weights.py
