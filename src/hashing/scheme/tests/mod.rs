mod naive;
mod properties;
mod references;
mod ring;
