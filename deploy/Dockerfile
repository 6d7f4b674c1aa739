# From the repository's root: docker build -f deploy/Dockerfile -t NAME .
FROM python:3.11-slim AS build
COPY . /source
# The libraries have the versions that the tests ran with.
RUN python -m venv /opt/visibility \
 && /opt/visibility/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.11-slim
COPY --from=build /opt/visibility /opt/visibility
# The user has no entry in /etc/passwd, and the Kubernetes client fails without a home directory.
ENV HOME=/ PATH=/opt/visibility/bin:$PATH PYTHONUNBUFFERED=1
USER 65532:65532
EXPOSE 8082
ENTRYPOINT ["visibility"]
CMD ["serve", "--bind-address=0.0.0.0"]
