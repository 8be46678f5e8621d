# Label Studio on PostgreSQL, and boxvet. docs/team.md says how to use it.
name: boxvet

services:
  database:
    image: postgres:17.6-bookworm
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_DB: labelstudio
      POSTGRES_USER: labelstudio
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a random word}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which stays closed while the image sets the database up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, labelstudio]
      interval: 5s
      retries: 24

  label-studio:
    image: heartexlabs/label-studio:1.23.2
    restart: unless-stopped
    init: true
    command: [label-studio, start, --no-browser, --enable-legacy-api-token, --internal-host, 0.0.0.0, --port, "8080"]
    depends_on:
      database:
        condition: service_healthy
    ports:
      - ${STUDIO_ADDRESS:-127.0.0.1}:${STUDIO_PORT:-8080}:8080
    environment:
      DJANGO_DB: default
      POSTGRE_HOST: database
      POSTGRE_PORT: "5432"
      POSTGRE_NAME: labelstudio
      POSTGRE_USER: labelstudio
      POSTGRE_PASSWORD: ${POSTGRES_PASSWORD}
      LABEL_STUDIO_BASE_DATA_DIR: /label-studio/data
      LABEL_STUDIO_USERNAME: ${STUDIO_EMAIL:?set it to the first account's e-mail address}
      LABEL_STUDIO_PASSWORD: ${STUDIO_PASSWORD:?set it to the first account's password}
      LABEL_STUDIO_USER_TOKEN: ${STUDIO_TOKEN:?set it to 40 random hex digits}
      LABEL_STUDIO_CSRF_TRUSTED_ORIGINS: &public-url ${STUDIO_PUBLIC_URL:-http://127.0.0.1:${STUDIO_PORT:-8080}}
      LABEL_STUDIO_DISABLE_SIGNUP_WITHOUT_LINK: "true"
      LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED: "true"
      LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT: /images
      LABEL_STUDIO_TASK_LOCK_TTL: "900"
      LABEL_STUDIO_COLLECT_ANALYTICS: "false"
      LABEL_STUDIO_LATEST_VERSION_CHECK: "false"
      LABEL_STUDIO_FEATURE_FLAGS_OFFLINE: "true"
      LABEL_STUDIO_SENTRY_DSN: ""
      LABEL_STUDIO_FRONTEND_SENTRY_DSN: ""
    volumes:
      - label-studio:/label-studio/data
      - images:/images:ro
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8080/health', timeout=5)"]
      interval: 10s
      start_period: 180s

  # One container for each command: docker compose run --rm boxvet status
  boxvet:
    profiles: [commands]
    image: boxvet:cpu
    build:
      context: ..
      dockerfile: docker/Dockerfile
    init: true
    user: ${BOXVET_USER:-1000:1000}
    # The data loaders pass batches through it.
    shm_size: 4gb
    depends_on:
      label-studio:
        condition: service_healthy
    environment:
      LABEL_STUDIO_URL: http://label-studio:8080
      LABEL_STUDIO_API_KEY: ${STUDIO_TOKEN}
      BOXVET_PUBLIC_URL: *public-url
      BOXVET_SHARED_IMAGES: /images
      BOXVET_WORKSPACE: /project/${WORKSPACE:-study}
    volumes:
      - ${PROJECT_DIR:?set it to the folder that holds your data}:/project
      - images:/images
      - cache:/cache

volumes:
  database:
  label-studio:
  images:
  cache:
