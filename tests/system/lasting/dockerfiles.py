"""Ten contexts, shaped like those of public repositories. BusyBox stands in for each toolchain.

A file's value is its text, or a mode and its text, or a Link.
"""

import gzip
import io
import tarfile


class Link(str):
    pass


def archive(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as made:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(text), 0o755 if "bin/" in name else 0o644
            made.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


def write(folder, files):
    for name, value in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(value, Link):
            path.symlink_to(value)
            continue
        mode, value = value if isinstance(value, tuple) else (0o644, value)
        path.write_bytes(value if isinstance(value, bytes) else value.encode())
        path.chmod(mode)
    return folder


CONTEXTS = {
    "python-service": {
        "Dockerfile": r"""
FROM base
LABEL org.opencontainers.image.title="A service" version=1
ENV PYTHONDONTWRITEBYTECODE=1 \
    PYTHONUNBUFFERED=1 \
    VIRTUAL_ENV=/opt/venv
ENV PATH="$VIRTUAL_ENV/bin:$PATH"
WORKDIR /app
COPY requirements*.txt ./
RUN mkdir -p $VIRTUAL_ENV/lib \
    # a comment amid the command
    && for name in $(cat requirements*.txt); do echo "$name" >"$VIRTUAL_ENV/lib/$name"; done
COPY . .
EXPOSE 8000
CMD ["python", "-m", "service", "--port", "8000"]
""",
        ".dockerignore": "# caches\n**/__pycache__\n.git\n*.md\n!README.md\ndocs\n!docs/keep.txt\n",
        "requirements.txt": "flask\n",
        "requirements-dev.txt": "pytest\n",
        "service/__init__.py": "",
        "service/__pycache__/old.pyc": "",
        "service/naïve name.py": "pass\n",
        ".git/HEAD": "",
        "README.md": "read\n",
        "NOTES.md": "",
        "docs/keep.txt": "",
        "docs/drop.txt": "",
    },
    "node-stages": {
        "Dockerfile": r"""
FROM base AS common
WORKDIR /usr/src/app
FROM common AS dependencies
COPY package.json package-lock.json* ./
RUN mkdir -p node_modules/.bin node_modules/tool && echo cli >node_modules/tool/cli.js \
 && ln -s ../tool/cli.js node_modules/.bin/tool
FROM dependencies AS unused
RUN false
FROM common
ENV NODE_ENV production
COPY --from=dependencies --chown=app:app /usr/src/app/node_modules ./node_modules
COPY --chown=app:staff src/ src/
USER app
CMD node src/index.js
""",
        "package.json": "{}\n",
        "src/index.js": "1\n",
        "src/lib/main.js": Link("../index.js"),
    },
    "go-to-scratch": {
        "Dockerfile": r"""
ARG BASE=base
FROM --platform=$BUILDPLATFORM ${BASE} AS build
ARG TARGETOS TARGETARCH
WORKDIR /src
COPY go.mod main.go ./
RUN mkdir /out && cat main.go >/out/server-$TARGETOS-$TARGETARCH && chmod 755 /out/*
FROM scratch
COPY --from=build /bin/busybox /bin/
COPY --from=build /etc/passwd /etc/group /etc/
COPY --from=0 /out/server-linux-amd64 /server
USER 65532:65532
ENTRYPOINT ["/server"]
""",
        "go.mod": "module m\n",
        "main.go": "package main\n",
    },
    "static-site": {
        "Dockerfile": "\ufefffrom base\r\n"
        "run mkdir -p /usr/share/html /etc/nginx && \\\r\n"
        "    echo old >/usr/share/html/index.html && echo stays >/usr/share/html/50x.html\r\n"
        "copy public /usr/share/html\r\n"
        "copy site.conf /etc/nginx\r\n"
        "copy site.conf /etc/nginx/conf.d/default.conf\r\n"
        'copy ["a file.txt", "/srv/my files/"]\r\n'
        "stopsignal SIGQUIT\r\n"
        'cmd ["nginx", "-g", "daemon off;"]\r\n',
        "public/index.html": "new\n",
        "public/.well-known/key": (0o600, "k\n"),
        "site.conf": "listen 80;\n",
        "a file.txt": "",
    },
    "database": {
        "Dockerfile": r"""
FROM base
RUN set -eux; \
    echo 'db:x:999:999::/var/lib/db:/bin/sh' >>/etc/passwd; echo 'db:x:999:' >>/etc/group; \
    mkdir -p /var/lib/db/data /var/run/db; chown -R db:db /var/lib/db; chmod 3777 /var/run/db; \
    cp /bin/busybox /usr/bin/helper; chmod u+s /usr/bin/helper; ln /usr/bin/helper /usr/bin/twin
ENV DB_MAJOR 16
ENV PATH $PATH:/usr/lib/db/$DB_MAJOR/bin
COPY --chmod=755 docker-entrypoint.sh /usr/local/bin/
RUN ln -s usr/local/bin/docker-entrypoint.sh / && rm /bin/vi
ENTRYPOINT ["docker-entrypoint.sh"]
HEALTHCHECK --interval=5s CMD true
CMD ["db"]
""",
        "docker-entrypoint.sh": '#!/bin/sh\nexec "$@"\n',
    },
    "dev-container": {
        "Dockerfile": r"""
FROM base
ARG USERNAME=dev
ARG USER_UID=1234
ARG USER_GID=$USER_UID
RUN echo "$USERNAME:x:$USER_UID:$USER_GID::/home/$USERNAME:/bin/sh" >>/etc/passwd \
 && echo "$USERNAME:x:$USER_GID:" >>/etc/group \
 && mkdir -p /home/$USERNAME && chown $USERNAME: /home/$USERNAME
SHELL ["/bin/sh", "-o", "pipefail", "-c"]
USER $USERNAME
WORKDIR /home/${USERNAME}
WORKDIR project
RUN echo "$(id -u):$(id -g) $HOME $PWD" | tee ~/who
COPY --chown=$USER_UID:$USER_GID dotfiles/.* ../
CMD ["sleep", "infinity"]
""",
        "dotfiles/.profile": "umask 022\n",
    },
    "here-documents": {
        "Dockerfile": """# syntax=docker/dockerfile:1
FROM base
ARG NAME=world
RUN <<EOF
set -e
mkdir /made
echo "hello $NAME" >/made/greeting
EOF
RUN cat <<ONE >/made/one && cat <<'TWO' >/made/two
first $NAME
ONE
second $NAME
TWO
COPY <<EOF /made/settings.ini
name = plain
EOF
COPY --chmod=755 <<-"EOF" /usr/bin/greet
\t#!/bin/sh
\techo "$NAME"
\tEOF
RUN awk -f - <<EOF
BEGIN { print 6 * 7 >"/made/answer" }
EOF
""",
    },
    "parameters": {
        "Dockerfile": r"""
ARG FLAVOUR=small
ARG VERSION=1.2.3
FROM base AS small
RUN echo small >/flavour
FROM base AS large
RUN echo large >/flavour
FROM ${FLAVOUR}
RUN echo "[$VERSION]" >/unseen
ARG VERSION
ARG EXTRA
ENV APP_VERSION=${VERSION} MODE=${EXTRA:-plain} FLAG=${VERSION:+set} QUOTED="a \"b\" \$c" EMPTY=
ENV a=first
ENV a=second b=$a
RUN ["/bin/sh", "-c", "echo $VERSION $MODE $b >/seen"]
ENTRYPOINT exec app --version "$APP_VERSION"
""",
    },
    "java-archives": {
        "Dockerfile": r"""
FROM base
ENV JAVA_HOME=/opt/jdk
ADD jdk.tar.gz $JAVA_HOME/
ADD extras.tar /opt
ADD target/*.jar /app/app.jar
COPY jdk.tar.gz /kept/
WORKDIR /app
ENTRYPOINT ["java", "-jar", "app.jar"]
CMD []
""",
        "jdk.tar.gz": gzip.compress(archive({"bin/java": "#!/bin/sh\n", "lib/rt": "rt"}), mtime=0),
        "extras.tar": archive({"extras/note": "note"}),
        "target/app-1.0.jar": "PK",
    },
    "rust-mounts": {
        "Dockerfile": r"""
FROM base AS builder
WORKDIR /build
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=bind,source=src,target=src \
    --mount=type=bind,source=Cargo.toml,target=Cargo.toml \
    echo crate >/usr/local/cargo/registry/dep && mkdir -p /dist/bin /dist/share \
    && cat Cargo.toml src/main.rs >/dist/bin/tool \
    && echo a >/dist/share/a.1 && echo b >/dist/share/b.1
RUN test ! -e src/main.rs && test ! -e /usr/local/cargo/registry/dep
FROM base
COPY --from=builder /dist/bin/ /usr/bin/
COPY --from=builder /dist/share/*.1 /usr/share/man/
COPY --from=base /etc/passwd /etc/passwd-
RUN --mount=from=builder,source=/dist,target=/tmp/dist cp /tmp/dist/bin/tool /tool
""",
        "Cargo.toml": "[package]\n",
        "src/main.rs": "fn main() {}\n",
    },
}
ARGUMENTS = {
    "parameters": ["--build-arg=FLAVOUR=large", "--build-arg=VERSION=2.0"],
    "dev-container": ["--build-arg=USERNAME=ada"],
}
