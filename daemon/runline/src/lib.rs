//! Turns lit directives and RUN lines into pipelines.
