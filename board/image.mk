# make image [ARCH=arm64|amd64] [BUILDER=docker|buildah] [BASE=IMAGE] [CA=FILE]
ARCH ?= arm64
IMAGE ?= weftline:$(ARCH)
BUILDER ?= $(shell docker info >/dev/null 2>&1 && echo docker || echo buildah)
BASE ?= debian:bookworm-slim

comma := ,
image_options = --platform linux/$(ARCH) --tag $(IMAGE) $(if $(CA),--secret id=ca$(comma)src=$(CA))

.PHONY: image image-docker image-buildah image-base
image: image-$(BUILDER)

image-docker:
	docker buildx build $(image_options) --build-arg BASE=$(BASE) --load .
	docker save --output weftline-$(ARCH).tar $(IMAGE)

# Buildah 1.28 finds the builder's own base for a cross-build only by id. Health checks need Docker's format.
image-buildah:
	base=$$(buildah pull --quiet --policy missing $(BASE)) && \
	buildah build $(image_options) --build-arg BASE=$$base --pull-never --layers --format docker .
	rm -f weftline-$(ARCH).tar
	buildah push --quiet $(IMAGE) docker-archive:weftline-$(ARCH).tar:$(IMAGE)

# For a machine that reaches Debian's packages but no image registry. Then: make image BASE=localhost/weftline-base
image-base:
	mmdebstrap --quiet --variant=apt --skip=output/dev bookworm weftline-base.tar
	base=$$(buildah from scratch) && buildah add --quiet $$base weftline-base.tar / && \
	buildah commit --quiet --rm $$base localhost/weftline-base
	rm weftline-base.tar
