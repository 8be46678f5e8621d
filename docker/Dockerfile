# From the repository's root: docker build -f docker/Dockerfile -t boxvet .
# For NVIDIA GPUs, add --build-arg TORCH_BACKEND=cu132. Those wheels bring CUDA along, so the base is the same.
ARG PYTHON_IMAGE=python:3.14.8-slim-trixie

FROM ${PYTHON_IMAGE} AS build
ARG TORCH_BACKEND=cpu
ENV UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 VIRTUAL_ENV=/opt/boxvet
RUN pip install --no-cache-dir uv==0.14.0 && python -m venv /opt/boxvet
WORKDIR /source
COPY pyproject.toml docker/constraints.txt ./
RUN uv pip install --torch-backend "${TORCH_BACKEND}" --constraints constraints.txt --requirements pyproject.toml \
    --extra diffusion --extra ray
COPY README.md LICENSE ./
COPY boxvet boxvet
RUN uv pip install --no-deps .

FROM ${PYTHON_IMAGE}
# Anyone may write to these, so that the container can run as whoever owns the mounted folder.
RUN useradd --uid 1000 --no-create-home boxvet && install -d -m 1777 /cache /images /project
COPY --from=build /opt/boxvet /opt/boxvet
ENV PATH=/opt/boxvet/bin:$PATH HOME=/cache USER=boxvet
USER 1000:1000
WORKDIR /project
ENTRYPOINT ["boxvet"]
CMD ["--help"]
